//! What the fuzz targets share: an input is cut into files, which are then read every way.

use tracemill::{AccountOptions, Options, PrintFormat, PrintOptions, Selection};

/// Stands between the files of an input.
const SEPARATOR: &[u8] = b"\n=====\n";

/// The pieces of an input.
pub fn pieces(mut data: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let end = data.windows(SEPARATOR.len()).position(|window| window == SEPARATOR).unwrap_or(data.len());
        let piece = (!data.is_empty()).then(|| &data[..end]);
        data = data.get(end + SEPARATOR.len()..).unwrap_or_default();
        piece
    })
}

/// Writes the pieces of `data` to `names`, and reads the folder. Only a panic, a hang or a large allocation is a fault.
pub fn read(data: &[u8], names: &[&str], selection: &Selection) {
    let folder = tempfile::tempdir().unwrap();
    for (name, piece) in names.iter().zip(pieces(data).chain(std::iter::repeat(&[][..]))) {
        let path = folder.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, piece).unwrap();
    }
    let map = Some(folder.path().join("map")).filter(|map| map.metadata().is_ok_and(|map| map.len() > 0));
    let options = map.into_iter().fold(Options::new().threads(1), Options::instr_map);
    let Ok(trace) = options.open([folder.path()]).and_then(|trace| trace.select(&selection.clone().limit(200))) else {
        return;
    };
    let mut print = PrintOptions::default();
    print.utc = true;
    for format in [PrintFormat::Text, PrintFormat::JsonLines] {
        print.format = format;
        let _ = trace.print(&print, std::io::sink());
    }
    let _ = trace.account(&AccountOptions::default());
}
