from burstzoom.cli.main import main

main()
