//! Packets whose content is compressed, encrypted or checksummed.

use tracemill_core::{Input, Note};

use crate::codec::{Checksum, Compression, Failure, MAX_UNPACKED, decompress, decrypt, digest};
use crate::compile::schema::Schema;
use crate::decode::machine::{Discard, Machine, State};
use crate::metadata::model::Register;
use crate::read::packet::{Packet, run_head};

/// The packet with its content in the clear, in memory.
pub fn unpack(schema: &Schema, packet: &Packet) -> Result<Packet, Failure> {
    let head = packet.head_bits.div_ceil(8) as usize;
    let end = packet.content_bits.div_ceil(8);
    if end > MAX_UNPACKED + head as u64 {
        return Err(Failure::TooLarge);
    }
    let mut bytes = Vec::new();
    let count = packet.input.fill(packet.offset, end.min(packet.present) as usize, &mut bytes);
    if count.map_err(|error| Failure::Corrupt(error.to_string()))? < end as usize {
        return Err(Failure::Cut);
    }
    let mut state = State { registers: vec![0; schema.registers], ..State::default() };
    let Discard { slots, extra } = &mut Discard::default();
    run_head(schema, &mut Machine::new(&bytes, 0, head, &mut state, slots, extra)).map_err(|_| Failure::Cut)?;
    let widths = &schema.streams[packet.stream].context_widths;
    let get = |register| widths.get(register, &state.registers);

    let mut content = bytes[head..end as usize].to_vec();
    let sums = [Checksum::Md5, Checksum::Sha1, Checksum::Crc32];
    if let Some(checksum) = scheme("checksum", get(Register::ChecksumScheme), &sums, |sum| sum as u64)? {
        let width = |register| widths.bits(register) as usize / 8;
        let stored = match (get(Register::Digest), get(Register::Checksum)) {
            (Some(at), _) => bytes[at as usize / 8..][..width(Register::Digest)].to_vec(),
            (_, Some(sum)) if checksum == Checksum::Crc32 => sum.to_be_bytes()[4..].to_vec(),
            (_, Some(sum)) => sum.to_be_bytes()[8 - width(Register::Checksum)..].to_vec(),
            _ => Vec::new(),
        };
        if digest(checksum, &content)?.iter().zip(stored).any(|(computed, stored)| *computed != stored) {
            return Err(Failure::Checksum);
        }
    }
    if scheme("encryption", get(Register::Encryption), &[()], |()| 1)?.is_some() {
        content = decrypt(&schema.key.ok_or(Failure::NoKey)?, &content)?;
    }
    let compressions = [Compression::Bzip2, Compression::Gzip, Compression::Xz];
    if let Some(compression) = scheme("compression", get(Register::Compression), &compressions, |c| c as u64)? {
        content = decompress(compression, &content)?;
    }
    content.splice(..0, bytes.drain(..head));
    let present = content.len() as u64;
    let input = Input::in_memory(packet.input.path(), content);
    Ok(Packet { input, offset: 0, present, content_bits: present * 8, packed: false, ..packet.clone() })
}

/// The note on a packet that does not unpack.
pub fn damage(packet: &Packet, failure: &Failure) -> Note {
    Note::damage(packet.input.path(), packet.offset, packet.present, failure).advise("Only this packet is lost.")
}

fn scheme<T: Copy>(
    what: &'static str,
    code: Option<u64>,
    known: &[T],
    code_of: fn(T) -> u64,
) -> Result<Option<T>, Failure> {
    let find = |code| known.iter().copied().find(|&scheme| code_of(scheme) == code).ok_or(Failure::Scheme(what, code));
    code.filter(|&code| code != 0).map(find).transpose()
}
