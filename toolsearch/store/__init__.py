"""What outlives the process: listings, vectors, approvals, usage, learned queries and results.

`Store` holds the queries. A `Database` runs them. All of it is synchronous.
"""
