from aifgym.scripts import main

if __name__ == "__main__":
    main()
