from xpusdk.cli.main import main

main()
