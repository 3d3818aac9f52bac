//! Sorts more than fits in memory, by way of temporary files that have no name.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, BufWriter, Seek, Write},
};

use itertools::Itertools;
use serde::{Serialize, de::DeserializeOwned};

/// Bytes of items in memory.
const RUN_SIZE: usize = 16 << 20;
const BUFFER_SIZE: usize = 32 << 10;

pub struct Sorter<T> {
    items: Vec<T>,
    size: usize,
    runs: Vec<File>,
}

impl<T> Default for Sorter<T> {
    fn default() -> Self {
        Self { items: Vec::new(), size: 0, runs: Vec::new() }
    }
}

impl<T: Ord + Serialize + DeserializeOwned + 'static> Sorter<T> {
    /// `size` is what the item holds on the heap.
    pub fn push(&mut self, item: T, size: usize) -> io::Result<()> {
        self.items.push(item);
        self.size += size + size_of::<T>();
        if self.size > RUN_SIZE {
            let run = self.write_run().map_err(|error| {
                io::Error::other(format!("cannot write a temporary file; set TMPDIR: {error}"))
            })?;
            self.runs.push(run);
        }
        Ok(())
    }

    pub fn sorted(self) -> impl Iterator<Item = io::Result<T>> {
        type Run<T> = Box<dyn Iterator<Item = io::Result<T>>>;
        let read = |file| {
            let (mut file, mut bytes) = (BufReader::with_capacity(BUFFER_SIZE, file), Vec::new());
            Box::new(std::iter::from_fn(move || read_item(&mut file, &mut bytes).transpose())) as Run<T>
        };
        let runs = self
            .runs
            .into_iter()
            .map(read)
            .chain([Box::new(self.items.into_iter().sorted().map(Ok)) as Run<T>]);
        // An error comes first.
        runs.kmerge_by(|one, other| one.as_ref().ok() < other.as_ref().ok())
    }

    fn write_run(&mut self) -> io::Result<File> {
        let (mut file, mut bytes) =
            (BufWriter::with_capacity(BUFFER_SIZE, tempfile::tempfile()?), Vec::new());
        self.size = 0;
        for item in self.items.drain(..).sorted() {
            bytes.clear();
            bytes = postcard::to_extend(&item, bytes).map_err(io::Error::other)?;
            file.write_all(&bytes.len().to_ne_bytes())?;
            file.write_all(&bytes)?;
        }
        let mut file = file.into_inner()?;
        file.rewind()?;
        Ok(file)
    }
}

/// Each item of a run follows its length. `bytes` is room to read it into.
fn read_item<T: DeserializeOwned>(run: &mut impl BufRead, bytes: &mut Vec<u8>) -> io::Result<Option<T>> {
    if run.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let mut length = [0; size_of::<usize>()];
    run.read_exact(&mut length)?;
    bytes.resize(usize::from_ne_bytes(length), 0);
    run.read_exact(bytes)?;
    postcard::from_bytes(bytes).map(Some).map_err(io::Error::other)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_on_disk_and_in_memory_merge_in_order() {
        let mut sorter = Sorter::default();
        (0..1000).for_each(|number| sorter.push(number * 7 % 1000, RUN_SIZE / 64).unwrap());
        assert!(sorter.runs.len() > 10 && !sorter.items.is_empty());
        assert!(sorter.sorted().map(Result::unwrap).eq(0..1000));
    }
}
