"""What `toolsearch bench` measures and works out.

A *strategy* is one way to put tools before a model, such as upfront or deferred. A *conversation*
is what the user and the model do, whatever the strategy, and a *bill* is what that comes to.
"""
