"""The seed of a random test."""

import os
import random


def chosen_seed() -> int:
    """$WARREN_TEST_SEED, or else a new one. pytest shows it if the test fails."""
    seed = int(os.environ.get("WARREN_TEST_SEED") or random.randrange(1, 10**9))
    print(f"WARREN_TEST_SEED={seed}")
    return seed
