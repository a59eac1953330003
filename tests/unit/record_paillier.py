"""Records what python-paillier computes, for test_paillier.c. It needs the package `phe`:

python record_paillier.py >vectors/paillier.json
"""

import json
import secrets

from phe import paillier

public, private = paillier.generate_paillier_keypair(n_length=2048)


def encrypt(plaintext: int) -> dict[str, str]:
    random = public.get_random_lt_n()
    ciphertext = public.raw_encrypt(plaintext, random)
    assert private.raw_decrypt(ciphertext) == plaintext
    return {"plaintext": f"{plaintext:x}", "random": f"{random:x}", "ciphertext": f"{ciphertext:x}"}


def pack(words: list[int]) -> paillier.EncryptedNumber:
    return paillier.EncryptedNumber(
        public, public.raw_encrypt(sum(w << 32 * i for i, w in enumerate(words)) % public.n)
    )


vectors = [[secrets.randbelow(2**31) - 2**30 for _ in range(63)] for _ in range(2)]
first, second = map(pack, vectors)
record = {
    "p": f"{private.p:x}",
    "q": f"{private.q:x}",
    "integers": [encrypt(plaintext) for plaintext in (0, 1, secrets.randbelow(public.n), public.n - 1)],
    "addends": [f"{number.ciphertext(be_secure=False):x}" for number in (first, second)],
    "sum": f"{(first + second).ciphertext(be_secure=False):x}",
    "summed_words": [a + b for a, b in zip(*vectors, strict=True)],
}
print(json.dumps(record))
