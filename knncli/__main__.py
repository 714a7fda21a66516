from knncli.cli.process import main

main()
