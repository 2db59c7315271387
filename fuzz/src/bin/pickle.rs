//! The input is the `data.pkl` of a torch file. Altering the zip file would only break checksums.
#![no_main]

use std::io::{Cursor, Write};

use zip::ZipWriter;
use zip::write::SimpleFileOptions;

libfuzzer_sys::fuzz_target!(|pickle: &[u8]| {
    // Small rising numbers are valid as indices and pointers too.
    let storage: Vec<u8> = (0..64i64).flat_map(|at| (at / 2).to_le_bytes()).collect();
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in
        [("data.pkl", pickle), ("data/0", &storage), ("data/1", &storage), ("data/2", &storage)]
    {
        zip.start_file(format!("archive/{name}"), SimpleFileOptions::default()).unwrap();
        zip.write_all(bytes).unwrap();
    }
    ketflow_fuzz::read("torch", zip.finish().unwrap().get_ref());
});
