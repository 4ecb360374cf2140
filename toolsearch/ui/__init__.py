"""`toolsearch ui`: a local web page. It is plain HTML and forms, and runs no script."""
