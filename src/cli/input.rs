//! The files that a person names, and the progress through them. That shows only on a terminal.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use walkdir::{DirEntry, WalkDir};

/// Less than this is read before anyone could wonder.
const SLOW_BYTES: u64 = 16 << 20;

/// These paths, with each directory replaced by the files under it. An empty one stays, to be refused.
pub fn files_in(paths: &[PathBuf]) -> Vec<PathBuf> {
    let under = |path: &PathBuf| {
        // `kubectl cluster-info dump` puts each pod's log in a `logs.txt`.
        let is_left_out = |entry: &DirEntry| {
            let name = entry.file_name();
            entry.depth() > 0 && (name.as_encoded_bytes().starts_with(b".") || name == "logs.txt")
        };
        let entries = WalkDir::new(path)
            .follow_links(true)
            .sort_by_file_name()
            .into_iter()
            .filter_entry(|entry| !is_left_out(entry));
        let files = entries.filter_map(|entry| match entry {
            Ok(entry) => (!entry.file_type().is_dir()).then(|| entry.into_path()),
            // Opening it gives the same error, in its turn.
            Err(error) => error.path().map(Path::to_owned),
        });
        Some(files.collect::<Vec<_>>())
            .filter(|files| !files.is_empty())
            .unwrap_or_else(|| vec![path.clone()])
    };
    paths.iter().flat_map(under).collect()
}

/// A file, or standard input for `-`, with its name for messages.
pub fn open(path: &Path, progress: &ProgressBar) -> (String, io::Result<Box<dyn Read>>) {
    if path.as_os_str() == "-" {
        return ("stdin".to_owned(), Ok(Box::new(io::stdin())));
    }
    (path.to_string_lossy().into(), File::open(path).map(|file| Box::new(progress.wrap_read(file)) as _))
}

pub fn progress_of_files(paths: &[PathBuf]) -> ProgressBar {
    match paths.iter().filter_map(|path| fs::metadata(path).ok()).map(|file| file.len()).sum() {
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
