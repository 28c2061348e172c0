from spanferry.cli.main import main

main()
