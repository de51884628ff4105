"""The `sheetnet` command."""

import gc
import os


def main() -> None:
    # The matrices are tiny, so BLAS threads only cost start-up time. This must come before NumPy is imported.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Most of what a command makes lives until it ends, so frequent collections would find nothing.
    gc.set_threshold(200_000)
    from sheetnet.cli.app import run

    try:
        run()
    finally:
        # Spares the interpreter a last collection of all that is about to vanish anyway.
        gc.freeze()


if __name__ == "__main__":
    main()
