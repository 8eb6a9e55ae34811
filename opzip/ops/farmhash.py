"""FarmHash's Fingerprint64, on which LSH_PROJECTION is defined. Sums and products are modulo 2^64."""

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_BLOCK = 64


def fingerprint64(key: bytes) -> int:
    size = len(key)
    factor = _K2 + 2 * size
    if size > _BLOCK:
        return _long(key)
    if size > 16:
        a, b = _word(key, 0) * (_K2 if size > 32 else _K1), _word(key, 8)
        c, d = _word(key, size - 8) * factor, _word(key, size - 16) * _K2
        y = _turn(a + b, 43) + _turn(c, 30) + d
        z = _pair(y, a + _turn(b + _K2, 18) + c, factor)
        if size <= 32:
            return z
        e, f = _word(key, 16) * factor, _word(key, 24)
        g, h = (y + _word(key, size - 32)) * factor, (z + _word(key, size - 24)) * factor
        return _pair(_turn(e + f, 43) + _turn(g, 30) + h, e + _turn(f + a, 18) + g, factor)
    if size >= 8:
        a, b = _word(key, 0) + _K2, _word(key, size - 8)
        return _pair(_turn(b, 37) * factor + a, (_turn(a, 25) + b) * factor, factor)
    assert size >= 4, "a key starts with a seed"
    return _pair(size + 8 * _word(key[:4], 0), _word(key, size - 4), factor)


def _long(key: bytes) -> int:
    seed = 81
    y = seed * _K1 + 113
    x, z = seed * _K2 + _word(key, 0), _fold(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for start in range(0, len(key), _BLOCK):
        if start + _BLOCK >= len(key):  # the last round reads the last 64 bytes, and mixes the length in
            start, factor, weight = len(key) - _BLOCK, _K1 + 2 * (z & 0xFF), 9
            w = w[0] + (len(key) - 1) % _BLOCK, w[1]
            v = v[0] + w[0], v[1]
            w = w[0] + v[0], w[1]
        words = [_word(key, start + offset) for offset in range(0, _BLOCK, 8)]
        x = (_turn(x + y + v[0] + words[1], 37) * factor) ^ (w[1] * weight)
        y = _turn(y + v[1] + words[6], 42) * factor + v[0] * weight + words[5]
        z = _turn(z + w[0], 33) * factor
        v, w = _absorb(words[:4], v[1] * factor, x + w[0]), _absorb(words[4:], z + w[1], y + words[2])
        x, z = z, x
    return _pair(_pair(v[0], w[0], factor) + _fold(y) * _K0 + z, _pair(v[1], w[1], factor) + x, factor)


def _absorb(words: list[int], a: int, b: int) -> tuple[int, int]:
    a += words[0]
    total = a + words[1] + words[2]
    return (total + words[3]) & _MASK, (_turn(b + a + words[3], 21) + _turn(total, 44) + a) & _MASK


def _pair(u: int, v: int, factor: int) -> int:
    return _fold((v ^ _fold((u ^ v) * factor)) * factor) * factor & _MASK


def _word(key: bytes, start: int) -> int:
    return int.from_bytes(key[start : start + 8], "little")


def _turn(value: int, bits: int) -> int:
    value &= _MASK
    return (value >> bits | value << 64 - bits) & _MASK


def _fold(value: int) -> int:
    value &= _MASK
    return value ^ value >> 47
