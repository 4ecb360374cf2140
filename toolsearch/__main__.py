from toolsearch.cli.main import main

main()
