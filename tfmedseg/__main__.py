from tfmedseg.cli import main

main()
