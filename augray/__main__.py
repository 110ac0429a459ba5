from augray.cli import main

main()
