from toolsearch.launcher import main

main()
