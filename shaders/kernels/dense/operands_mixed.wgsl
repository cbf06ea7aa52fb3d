// Either operand may be in f16, with eight values in the room of four.

override A_HALF: bool;
override B_HALF: bool;

@group(0) @binding(0) var<storage, read> a: array<vec4u>;
@group(0) @binding(1) var<storage, read> b: array<vec4u>;

fn widened(words: vec4u, index: u32, half: bool) -> vec4f {
    if !half {
        return bitcast<vec4f>(words);
    }
    let pair = select(words.xy, words.zw, index % 2u == 1u);
    return vec4f(unpack2x16float(pair.x), unpack2x16float(pair.y));
}

fn quad_a(index: u32) -> vec4f {
    return widened(a[index >> u32(A_HALF)], index, A_HALF);
}

fn quad_b(index: u32) -> vec4f {
    return widened(b[index >> u32(B_HALF)], index, B_HALF);
}
