from kstale.cli.main import main

main()
