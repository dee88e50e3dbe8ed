from startwin.cli import main

main()
