//! Parquet's two encodings of integers: runs mixed with packed bits, and packed differences.

use tracemill_core::cpu::accelerated;

/// Bits are packed for so many values at a time.
const GROUP: usize = 8;
/// A block of differences has one least difference, and each of its miniblocks has one width.
const BLOCK: usize = 128;
const MINIBLOCK: usize = 32;
/// Wider differences are written whole, so that the packer's word never overflows.
const MAX_PACKED_BITS: u32 = 56;

/// How many bits a number takes.
pub fn bits_for(number: u64) -> u32 {
    u64::BITS - number.leading_zeros()
}

/// `RLE`, for levels and the codes of a dictionary. Each value fits `bits`, which is not zero.
pub fn hybrid(values: &[u16], bits: u32, out: &mut Vec<u8>) {
    // What lies between these two is whole groups, and is still to be packed.
    let mut unwritten = 0;
    let mut next = 0;
    while let Some(group) = values[next..].first_chunk::<GROUP>() {
        let value = group[0];
        if *group != [value; GROUP] {
            next += GROUP;
            continue;
        }
        pack_groups(&values[unwritten..next], bits, out);
        let start = next;
        next += GROUP * values[next..].as_chunks().0.iter().take_while(|&&group| group == [value; GROUP]).count();
        next += values[next..].iter().take_while(|&&other| other == value).count();
        varint(((next - start) << 1) as u64, out);
        out.extend(&value.to_le_bytes()[..bits.div_ceil(8) as usize]);
        unwritten = next;
    }
    pack_groups(&values[unwritten..], bits, out);
}

/// `DELTA_BINARY_PACKED`. With `NARROW`, the values are their low 32 bits, and differences wrap there.
pub fn deltas<const NARROW: bool>(values: &[u64], out: &mut Vec<u8>) {
    accelerated(
        #[inline(always)]
        |_| write_deltas::<NARROW>(values, out),
    );
}

#[inline(always)]
fn write_deltas<const NARROW: bool>(values: &[u64], out: &mut Vec<u8>) {
    let signed = |number: u64| if NARROW { i64::from(number as i32) } else { number as i64 };
    for number in [BLOCK, BLOCK / MINIBLOCK, values.len()] {
        varint(number as u64, out);
    }
    zigzag(values.first().map_or(0, |&first| signed(first)), out);
    for start in (1..values.len()).step_by(BLOCK) {
        let count = BLOCK.min(values.len() - start);
        let mut differences = [0; BLOCK];
        let mut least = i64::MAX;
        let pairs = values[start..start + count].iter().zip(&values[start - 1..]);
        for (difference, (value, before)) in differences.iter_mut().zip(pairs) {
            *difference = signed(value.wrapping_sub(*before)) as u64;
            least = least.min(*difference as i64);
        }
        for difference in &mut differences[..count] {
            *difference = difference.wrapping_sub(least as u64);
        }
        let miniblocks = differences.as_chunks::<MINIBLOCK>().0;
        let mut widths = [0; BLOCK / MINIBLOCK];
        for (width, miniblock) in widths.iter_mut().zip(miniblocks) {
            let bits = bits_for(miniblock.iter().fold(0, |all, excess| all | excess));
            *width = if bits > MAX_PACKED_BITS { u64::BITS } else { bits };
        }
        zigzag(least, out);
        out.extend(widths.map(|bits| bits as u8));
        for (miniblock, bits) in miniblocks.iter().zip(widths).take(count.div_ceil(MINIBLOCK)) {
            pack_miniblock(miniblock, bits, out);
        }
    }
}

/// The last group is filled up with zeros.
fn pack_groups(values: &[u16], bits: u32, out: &mut Vec<u8>) {
    if values.is_empty() {
        return;
    }
    varint((values.len().div_ceil(GROUP) << 1 | 1) as u64, out);
    let mut pack = |group: &[u16; GROUP]| {
        let half = |half: &[u16]| half.iter().rfold(0, |packed, &value| packed << bits | u64::from(value));
        let packed = u128::from(half(&group[..4])) | u128::from(half(&group[4..])) << (4 * bits);
        let end = out.len() + bits as usize;
        out.extend_from_slice(&packed.to_le_bytes());
        out.truncate(end);
    };
    let (groups, rest) = values.as_chunks();
    groups.iter().for_each(&mut pack);
    if !rest.is_empty() {
        pack(&std::array::from_fn(|index| rest.get(index).copied().unwrap_or(0)));
    }
}

#[inline(always)]
fn pack_miniblock(values: &[u64; MINIBLOCK], bits: u32, out: &mut Vec<u8>) {
    if bits == u64::BITS {
        return out.extend(values.iter().flat_map(|value| value.to_le_bytes()));
    }
    // Each value is stored as a whole word, with the bits of the byte that is not yet full below it.
    let mut packed = [0; MINIBLOCK * 8 + 8];
    let mut word = 0;
    let mut position = 0;
    for value in values {
        let phase = position % 8;
        word |= value << phase;
        packed[(position / 8) as u8 as usize..][..8].copy_from_slice(&word.to_le_bytes());
        word >>= (phase + bits) & !7;
        position += bits;
    }
    out.extend_from_slice(&packed[..position as usize / 8]);
}

fn zigzag(number: i64, out: &mut Vec<u8>) {
    varint((number << 1 ^ number >> 63) as u64, out);
}

fn varint(number: u64, out: &mut Vec<u8>) {
    prost::encoding::encode_varint(number, out);
}
