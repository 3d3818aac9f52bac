//! The files that a person names, and the progress through them. That shows only on a terminal.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// Less than this is read before anyone could wonder.
const SLOW_BYTES: u64 = 16 << 20;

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
