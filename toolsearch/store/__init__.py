"""What outlives the process: listings, vectors, approvals, usage, learning, results and logins.

`Store` holds the queries. A `Database` runs them. All of it is synchronous.
"""
