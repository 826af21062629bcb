// xoshiro128++. The host seeds it.
#pragma once
#include "base.cuh"

DEVICE u32 rotate_left(u32 x, u32 by) { return x << by | x >> (32 - by); }

DEVICE u32 next_word(Stream& s) {
    u32 word = rotate_left(s[0] + s[3], 7) + s[0], shifted = s[1] << 9;
    s[2] ^= s[0];
    s[3] ^= s[1];
    s[1] ^= s[2];
    s[0] ^= s[3];
    s[2] ^= shifted;
    s[3] = rotate_left(s[3], 11);
    return word;
}

// Maps a uniform word to 0 .. count - 1.
DEVICE u32 below(u32 word, u32 count) { return __umulhi(word, count); }
