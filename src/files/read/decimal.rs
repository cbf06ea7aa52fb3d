//! The number that a text starts with.
//!
//! Most numbers in data files are short, and a general parser spends its time on them in mispredicted
//! branches. These are read eight bytes at once, and all others are left to `fast_float2`.

const POWERS: [u64; 9] = [1, 10, 100, 1_000, 10_000, 100_000, 1_000_000, 10_000_000, 100_000_000];

/// The nearest `f32`, and the length of its spelling.
#[inline(always)]
pub(super) fn leading(text: &[u8]) -> Option<(f32, usize)> {
    short(text).or_else(|| fast_float2::parse_partial(text).ok())
}

/// At most seven digits before the point and eight after it, with no exponent.
#[inline(always)]
fn short(text: &[u8]) -> Option<(f32, usize)> {
    let is_negative = *text.first()? == b'-';
    let start = usize::from(is_negative);
    let (whole, count @ 1..8) = digits(&text[start..]) else { return None };
    let (mut value, mut end) = (whole as f32, start + count);
    if text.get(end) == Some(&b'.') {
        let (fraction, places) = digits(&text[end + 1..]);
        // Both terms are exact. Their quotient is either halfway between two `f32`s or further from it
        // than an `f64` rounds, so rounding twice gives what rounding once would.
        let scale = POWERS[places];
        value = ((whole * scale + fraction) as i64 as f64 / scale as i64 as f64) as f32;
        end += 1 + places;
    }
    let goes_on = matches!(text.get(end), Some(b'0'..=b'9' | b'e' | b'E'));
    (!goes_on).then(|| (f32::from_bits(value.to_bits() | u32::from(is_negative) << 31), end))
}

/// The value and the count of up to eight leading digits.
#[inline(always)]
fn digits(text: &[u8]) -> (u64, usize) {
    let each = |byte| u64::from_le_bytes([byte; 8]);
    let word = each(b'0')
        ^ match text.first_chunk() {
            Some(&bytes) => u64::from_le_bytes(bytes),
            None => text.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
    let above_nine = (word.wrapping_add(each(0x7f - 9)) | word) & each(0x80);
    let count = above_nine.trailing_zeros() / 8;
    let ones = word.unbounded_shl(64 - 8 * count);
    let pairs = (10 * ones + (ones >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (100 * pairs + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    ((10_000 * fours + (fours >> 32)) & 0xffff_ffff, count as usize)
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
            (Random::seed_from_u64(0), b"0123456789990000..-+eE,/: \x00\xb5\xff");
        for _ in 0..200_000 {
            let len = random.random_range(0..20);
            let text = Vec::from_iter((0..len).map(|_| bytes[random.random_range(0..bytes.len())]));
            assert_eq!(
                bits(leading(&text)),
                bits(fast_float2::parse_partial(&text).ok()),
                "{text:?}"
            );
        }
    }

    #[test]
    fn numbers_near_halfway_round_as_in_the_standard_library() {
        let mut random = Random::seed_from_u64(0);
        for _ in 0..100_000 {
            let low = 10_f32.powf(random.random_range(-3.0..6.99));
            let halfway = f64::from(low).midpoint(low.next_up().into());
            let text = format!("{halfway:.*}", random.random_range(0..=8));
            assert_eq!(
                bits(short(text.as_bytes())),
                bits(Some((text.parse().unwrap(), text.len())))
            );
        }
    }
}
