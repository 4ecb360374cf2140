"""The record of searches and calls: its tables, its sums, and the advice that follows from them.

An *event* is one search or call that has ended. A *conversation* is one client's run of events. A
*miss* is a query that did not lead to a tool. All of it is synchronous, and may raise `StoreError`.
"""
