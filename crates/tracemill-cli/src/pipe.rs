//! Writes much text to a Linux pipe, for less than `write` costs. docs/benchmark.md has the gain.
//!
//! `write` allocates and fills the pipe's pages one by one, while its reader waits. `vmsplice` lends the pipe our own
//! pages instead. A reader may keep those for any time, or splice them on, and nothing tells when it is done. So **a
//! byte that was lent is never written again**: a mapping is filled once from start to end and then unmapped, and the
//! kernel keeps its pages for as long as anyone refers to them. Fresh memory is cheap enough only in huge pages.
#![allow(unsafe_code)]

use std::fs::File;
use std::io::{self, Write};
use std::ops::Range;

use memmap2::{Advice, MmapMut};
use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;
use rustix::pipe::{IoSliceRaw, SpliceFlags, fcntl_getpipe_size, fcntl_setpipe_size, vmsplice};

/// The most that Linux allows a pipe by default. Writer and reader then seldom wait for each other.
const PIPE_BYTES: usize = 1 << 20;
const HUGE_PAGE: usize = 2 << 20;
/// A shorter output is not worth a huge page.
const WRITTEN_FIRST: usize = 2 << 20;

/// Any file. Only a pipe is treated specially, and only as far as the system allows.
pub struct Writer<'a> {
    file: &'a mut File,
    way: Way,
}

enum Way {
    Write,
    /// So many more bytes are written, before lending starts.
    WriteFirst(usize),
    Lend(Page),
}

/// A huge page, of which `free` has never been written.
struct Page {
    mapping: MmapMut,
    free: Range<usize>,
}

impl<'a> Writer<'a> {
    pub fn new(file: &'a mut File) -> Self {
        let Ok(capacity) = fcntl_getpipe_size(&*file) else { return Self { file, way: Way::Write } };
        if capacity < PIPE_BYTES {
            // A refusal costs only speed.
            let _ = fcntl_setpipe_size(&*file, PIPE_BYTES);
        }
        let way = if has_huge_pages() { Way::WriteFirst(WRITTEN_FIRST) } else { Way::Write };
        Self { file, way }
    }
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let needs_page = match &self.way {
            Way::Write => false,
            Way::WriteFirst(left) => *left == 0,
            Way::Lend(page) => page.free.is_empty(),
        };
        if needs_page {
            self.way = Page::new().map_or(Way::Write, Way::Lend);
        }
        match &mut self.way {
            Way::Write => write_when_ready(self.file, bytes),
            Way::WriteFirst(left) => {
                let written = write_when_ready(self.file, bytes)?;
                *left = left.saturating_sub(written);
                Ok(written)
            }
            Way::Lend(page) => match page.lend(bytes, self.file) {
                // Some sandboxes forbid `vmsplice`. Any other cause is for `write` to report.
                0 if !bytes.is_empty() => {
                    self.way = Way::Write;
                    write_when_ready(self.file, bytes)
                }
                lent => Ok(lent),
            },
        }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

impl Page {
    fn new() -> io::Result<Self> {
        // Twice the size holds an aligned page. The rest is never touched, and takes no memory.
        let mapping = MmapMut::map_anon(2 * HUGE_PAGE)?;
        mapping.advise(Advice::HugePage)?;
        let start = mapping.as_ptr().align_offset(HUGE_PAGE);
        Ok(Self { mapping, free: start..start + HUGE_PAGE })
    }

    /// Copies the first of `bytes` to the free part, and lends the copy to `pipe`. Gives how many the pipe took.
    fn lend(&mut self, bytes: &[u8], pipe: &File) -> usize {
        let length = bytes.len().min(self.free.len());
        let copy = &mut self.mapping[self.free.start..][..length];
        copy.copy_from_slice(&bytes[..length]);
        self.free.start += length;
        let mut lent = 0;
        while lent < length {
            let rest = [IoSliceRaw::from_slice_mut(&mut copy[lent..])];
            // SAFETY: `vmsplice` writes to the memory if it is given a pipe's reading end, and this slice is mutable.
            // The pages are no gift, so they need no alignment.
            match unsafe { vmsplice(pipe, &rest, SpliceFlags::empty()) } {
                Err(Errno::INTR) => {}
                Ok(0) | Err(_) => break,
                Ok(count) => lent += count,
            }
        }
        lent
    }
}

/// Waits for room even in a pipe that its maker left non-blocking, as `vmsplice` does.
fn write_when_ready(file: &mut File, bytes: &[u8]) -> io::Result<usize> {
    loop {
        match file.write(bytes) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                poll(&mut [PollFd::new(file, PollFlags::OUT)], None)?;
            }
            result => return result,
        }
    }
}

/// Whether the system offers pages of our size. It may still give small ones, which costs only speed.
fn has_huge_pages() -> bool {
    let setting = |name| std::fs::read_to_string(format!("/sys/kernel/mm/transparent_hugepage/{name}"));
    setting("enabled").is_ok_and(|modes| !modes.contains("[never]"))
        && setting("hpage_pmd_size").is_ok_and(|size| size.trim().parse() == Ok(HUGE_PAGE))
}

#[cfg(test)]
mod tests {
    use std::io::{PipeReader, Read, Seek};
    use std::os::fd::OwnedFd;
    use std::thread::{JoinHandle, sleep, spawn};
    use std::time::Duration;

    use rustix::pipe::splice;

    use super::*;

    /// No four bytes of it are like any other four, so a page that is used twice shows.
    fn counting(bytes: usize) -> Vec<u8> {
        (0..bytes as u32 / 4).flat_map(u32::to_le_bytes).collect()
    }

    fn system_allows_lending() -> bool {
        let (_reader, end) = io::pipe().unwrap();
        let advised = MmapMut::map_anon(HUGE_PAGE).unwrap().advise(Advice::HugePage);
        // SAFETY: this is the writing end.
        advised.is_ok() && unsafe { vmsplice(end, &[IoSliceRaw::from_slice(b"x")], SpliceFlags::empty()) }.is_ok()
    }

    /// Writes pieces of many sizes from one buffer, as `print` does. It lends even where huge pages are switched off.
    fn write_in_pieces(bytes: usize) -> (PipeReader, JoinHandle<io::Result<()>>) {
        let (reader, end) = io::pipe().unwrap();
        let writing = spawn(move || {
            let mut file = File::from(OwnedFd::from(end));
            let mut writer = Writer { way: Way::WriteFirst(1000), ..Writer::new(&mut file) };
            let all = counting(bytes);
            let mut rest = &all[..];
            let mut buffer = Vec::new();
            for size in [1, 4095, 70_001, 0, 4096, 2_500_000, 333_333].into_iter().cycle() {
                if rest.is_empty() {
                    break;
                }
                buffer.clear();
                buffer.extend_from_slice(rest.split_off(..size.min(rest.len())).unwrap());
                writer.write_all(&buffer)?;
            }
            assert!(matches!(writer.way, Way::Lend(_)) || !system_allows_lending(), "nothing was lent");
            Ok(())
        });
        (reader, writing)
    }

    #[test]
    fn a_slow_reader_gets_the_bytes_as_they_were_written() {
        let (reader, writing) = write_in_pieces(9 << 20);
        let mut found = Vec::new();
        while (&reader).take(300_001).read_to_end(&mut found).unwrap() > 0 {
            sleep(Duration::from_millis(3));
        }
        writing.join().unwrap().unwrap();
        assert!(found == counting(9 << 20));
    }

    #[test]
    fn pages_that_a_reader_splices_on_keep_their_bytes_after_the_writer_is_gone() {
        let (reader, writing) = write_in_pieces(5 << 20);
        let mut holders = Vec::new();
        loop {
            let (holder, inlet) = io::pipe().unwrap();
            let _ = fcntl_setpipe_size(&inlet, 256 << 10);
            if splice(&reader, None, &inlet, None, PIPE_BYTES, SpliceFlags::empty()).unwrap() == 0 {
                break;
            }
            holders.push(holder);
        }
        writing.join().unwrap().unwrap();
        let mut found = Vec::new();
        for mut holder in holders {
            holder.read_to_end(&mut found).unwrap();
        }
        assert!(found == counting(5 << 20));
    }

    #[test]
    fn a_reader_that_leaves_gives_a_broken_pipe() {
        let (mut reader, writing) = write_in_pieces(9 << 20);
        reader.read_exact(&mut vec![0; 3 << 20]).unwrap();
        drop(reader);
        assert_eq!(writing.join().unwrap().unwrap_err().kind(), io::ErrorKind::BrokenPipe);
    }

    #[test]
    fn a_piece_that_the_pipe_takes_in_part_counts_for_that_part() {
        let (mut reader, end) = io::pipe().unwrap();
        let mut file = File::from(OwnedFd::from(end));
        let mut writer = Writer { way: Way::WriteFirst(0), ..Writer::new(&mut file) };
        // The piece is larger than the pipe, and the reader leaves after its first bytes.
        let reading = spawn(move || reader.read_exact(&mut [0; 100]));
        let taken = writer.write(&counting(HUGE_PAGE)).unwrap();
        reading.join().unwrap().unwrap();
        assert!((100..HUGE_PAGE).contains(&taken), "{taken}");
    }

    #[test]
    fn a_full_pipe_that_does_not_block_is_waited_for() {
        let (mut reader, end) = io::pipe().unwrap();
        rustix::io::ioctl_fionbio(&end, true).unwrap();
        let writing = spawn(move || Writer::new(&mut OwnedFd::from(end).into()).write_all(&counting(5 << 20)));
        sleep(Duration::from_millis(200));
        let mut found = Vec::new();
        reader.read_to_end(&mut found).unwrap();
        writing.join().unwrap().unwrap();
        assert!(found == counting(5 << 20));
    }

    #[test]
    fn what_cannot_be_lent_is_written() {
        let mut file = tempfile::tempfile().unwrap();
        Writer { file: &mut file, way: Way::WriteFirst(0) }.write_all(&counting(5 << 20)).unwrap();
        let mut found = Vec::new();
        file.rewind().unwrap();
        file.read_to_end(&mut found).unwrap();
        assert!(found == counting(5 << 20));
    }
}
