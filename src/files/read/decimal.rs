//! The number that a text starts with.
//!
//! Most numbers in data files are short, and a general parser spends its time on them in mispredicted
//! branches. These are read eight bytes at once, and all others are left to `fast_float2`.

const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// A text of so many bytes can take the quick way.
pub(super) const WINDOW: usize = 18;

/// The nearest `f32`, if that is finite, and the length of its spelling.
#[inline(always)]
pub(super) fn leading(text: &[u8]) -> Option<(f32, usize)> {
    text.first_chunk().and_then(short).or_else(|| general(text))
}

fn general(text: &[u8]) -> Option<(f32, usize)> {
    fast_float2::parse_partial(text).ok().filter(|(value, _): &(f32, _)| value.is_finite())
}

/// At most seven digits before the point and eight after it, with no exponent.
#[inline(always)]
fn short(text: &[u8; WINDOW]) -> Option<(f32, usize)> {
    let start = usize::from(text[0] == b'-');
    let (whole, count @ 1..8) = (match text[start..] {
        [digit @ b'0'..=b'9', b'.', ..] => (u64::from(digit - b'0'), 1),
        _ => digits(text[start..].first_chunk()?),
    }) else {
        return None;
    };
    let point = start + count;
    let (size, end) = if text[point] == b'.' {
        let (fraction, places) = digits(text[point + 1..].first_chunk()?);
        // Both terms are exact. Their quotient is either halfway between two `f32`s or further from it
        // than an `f64` rounds, so rounding twice gives what rounding once would.
        let scale = POWERS[places];
        let quotient = (whole * scale + fraction) as i64 as f64 / scale as i64 as f64;
        (quotient as f32, point + 1 + places)
    } else {
        (whole as f32, point)
    };
    let goes_on = text[end] >= b'0' && matches!(text[end], b'0'..=b'9' | b'e' | b'E');
    (!goes_on).then(|| (f32::from_bits(size.to_bits() | (start as u32) << 31), end))
}

/// The value and the count of the leading digits.
#[inline(always)]
fn digits(&text: &[u8; 8]) -> (u64, usize) {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let word = u64::from_le_bytes(text) ^ each(b'0');
    let above_nine = (word.wrapping_add(each(0x7f - 9)) | word) & each(0x80);
    let count = above_nine.trailing_zeros() / 8;
    let ones = word.unbounded_shl(64 - 8 * count);
    let pairs = ones.wrapping_mul(10 << 8 | 1) >> 8 & 0x00ff_00ff_00ff_00ff;
    let fours = pairs.wrapping_mul(100 << 16 | 1) >> 16 & 0x0000_ffff_0000_ffff;
    (fours.wrapping_mul(10_000 << 32 | 1) >> 32, count as usize)
}

#[cfg(test)]
mod tests {
    use rand::rngs::Xoshiro256PlusPlus as Random;
    use rand::{RngExt, SeedableRng};

    use super::*;

    fn bits(found: Option<(f32, usize)>) -> Option<(u32, usize)> {
        found.map(|(value, len)| (value.to_bits(), len))
    }

    #[test]
    fn any_text_is_read_as_the_general_parser_reads_it() {
        let (mut random, bytes) =
            (Random::seed_from_u64(0), b"01234567899900000..--+eE,/: \x00\xb5\xff");
        for _ in 0..200_000 {
            let text = [(); WINDOW].map(|()| bytes[random.random_range(0..bytes.len())]);
            assert_eq!(bits(leading(&text)), bits(general(&text)), "{text:?}");
        }
    }

    #[test]
    fn numbers_near_halfway_round_as_in_the_standard_library() {
        let mut random = Random::seed_from_u64(0);
        for _ in 0..100_000 {
            let low = -10_f32.powf(random.random_range(-3.0..6.99));
            let halfway = f64::from(low).midpoint(low.next_up().into());
            let text = format!("{halfway:.*}", random.random_range(0..=8));
            let window = format!("{text:WINDOW$}").into_bytes().try_into().unwrap();
            assert_eq!(bits(short(&window)), bits(Some((text.parse().unwrap(), text.len()))));
        }
    }
}
