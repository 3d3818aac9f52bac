//! The files that a person names, and the progress through them. That shows only on a terminal.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use walkdir::{DirEntry, WalkDir};

use crate::saved;

/// Less than this is read before anyone could wonder.
const SLOW_BYTES: u64 = 16 << 20;

/// One file to read, or standard input for `-`.
pub struct Input {
    pub path: PathBuf,
    /// It was found in a folder, and so may hold objects of any kind.
    pub is_in_folder: bool,
}

/// These paths, with each folder replaced by its files that hold objects. One with none stays, to be refused.
pub fn files_in(paths: &[PathBuf]) -> Vec<Input> {
    let inputs = |path: &PathBuf| {
        let found = if path.is_dir() { files_with_objects(path) } else { Vec::new() };
        let named = found.is_empty().then(|| Input { path: path.clone(), is_in_folder: false });
        found.into_iter().map(|path| Input { path, is_in_folder: true }).chain(named)
    };
    paths.iter().flat_map(inputs).collect()
}

fn files_with_objects(folder: &Path) -> Vec<PathBuf> {
    let is_hidden =
        |entry: &DirEntry| entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".");
    let entries = WalkDir::new(folder).follow_links(true).sort_by_file_name().into_iter();
    // What cannot be opened is kept, and gives its error in its turn.
    let holds_objects = |entry: &DirEntry| {
        let name = entry.file_name().to_string_lossy();
        File::open(entry.path()).map_or(true, |file| saved::holds_objects(&name, file))
    };
    let files = entries.filter_entry(|entry| !is_hidden(entry)).filter_map(|entry| match entry {
        Ok(entry) => (entry.file_type().is_file() && holds_objects(&entry)).then(|| entry.into_path()),
        // A support bundle has links to logs that it did not collect.
        Err(error) if error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound) => None,
        Err(error) => error.path().map(Path::to_owned),
    });
    files.collect()
}

impl Input {
    /// Returns its name for messages too.
    pub fn open(&self, progress: &ProgressBar) -> (String, io::Result<Box<dyn Read>>) {
        if self.path.as_os_str() == "-" {
            return ("stdin".to_owned(), Ok(Box::new(io::stdin())));
        }
        let file = if self.path.is_dir() {
            Err(io::Error::other("no file in that folder holds Kubernetes objects"))
        } else {
            File::open(&self.path)
        };
        (self.path.to_string_lossy().into(), file.map(|file| Box::new(progress.wrap_read(file)) as _))
    }
}

pub fn progress_of_files(inputs: &[Input]) -> ProgressBar {
    match inputs.iter().filter_map(|input| fs::metadata(&input.path).ok()).map(|file| file.len()).sum() {
        ..SLOW_BYTES => ProgressBar::hidden(),
        bytes => styled(ProgressBar::new(bytes), "{bar:30} {bytes} of {total_bytes}, {eta} left"),
    }
}

pub fn progress_of_objects() -> ProgressBar {
    styled(ProgressBar::no_length(), "{human_pos} objects read")
}

fn styled(bar: ProgressBar, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
    bar.with_style(style).with_finish(ProgressFinish::AndClear)
}
