"""Encrypting and summing three parties' vectors under a key of 2,048 bits, against python-paillier with gmpy2.

Both have one thread. python-paillier takes a ciphertext for each value. We pack them, and a party has the secret key.
"""

import math
import subprocess
import sys

from phe import paillier, util
from shared import judge, timed

VALUES, PARTIES, ROUNDS = 125, 3, 3


def sum_in_python(key: paillier.PaillierPublicKey) -> list[paillier.EncryptedNumber]:
    vectors = [[key.encrypt(math.sin(i), precision=2**-24) for i in range(VALUES)] for _ in range(PARTIES)]
    return [sum(numbers[1:], numbers[0]) for numbers in zip(*vectors, strict=True)]


def main() -> bool:
    assert util.HAVE_GMP, "python-paillier does not find gmpy2"
    key, _ = paillier.generate_paillier_keypair(n_length=2048)
    ratios = []
    for _ in range(ROUNDS):
        theirs, _ = timed(sum_in_python, key)
        ours = subprocess.check_output(["build/bench_paillier", str(VALUES), str(PARTIES)], text=True).split()
        ratios.append([theirs / float(seconds) for seconds in ours])
    by_width = zip((32, 64), zip(*ratios, strict=True), strict=True)
    return all([judge(f"python-paillier's time over ours, {bits} bits a value", own, 30) for bits, own in by_width])


sys.exit(not main())
