"""`python -m hf_bpeatt`, which is also how `accelerate launch -m hf_bpeatt` starts each process."""

from .cli.main import main

if __name__ == "__main__":
    main()
