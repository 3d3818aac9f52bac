//! Holds each answer against the truth.

use std::{collections::BTreeMap, fmt};

/// Whether a Job's work was done, by the Job controller's own counts and by what its pods wrote down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Truth {
    Done,
    /// The Job failed, or a pod failed that a proxy holds.
    Failed,
    /// The Job counted a pod that had not done its work.
    Lost,
}

#[derive(Default)]
pub struct Tally {
    pub jobs: BTreeMap<Truth, usize>,
    /// For each way of asking: how many questions there were, and how many got an answer.
    answered: BTreeMap<&'static str, (usize, usize)>,
    /// Answers of 0 for a Complete Job whose stopped pod had left no trace.
    pub without_trace: usize,
    pub wrong: Vec<String>,
    pub unanswered: Vec<String>,
}

pub const RECORDED: &str = "with the recorder";
pub const WAITED: &str = "in a wait without it";
pub const AFTERWARDS: &str = "afterwards without it";

impl Tally {
    pub fn add(
        &mut self,
        way: &'static str,
        truth: Truth,
        status: i32,
        has_trace: bool,
        story: impl Fn() -> String,
    ) {
        let (asked, answered) = self.answered.entry(way).or_default();
        *asked += 1;
        *answered += usize::from(status != 125);
        match (truth, status) {
            (_, 125) => self.unanswered.extend((way != AFTERWARDS).then(story)),
            (Truth::Done, 0) => {}
            (Truth::Lost, 0) if way == AFTERWARDS && !has_trace => self.without_trace += 1,
            (Truth::Done, _) | (_, 0 | 124) => self.wrong.push(story()),
            _ => {}
        }
    }

    #[track_caller]
    pub fn assert_passed(&self) {
        assert!(self.wrong.is_empty(), "{self}\n{}", self.wrong[..self.wrong.len().min(30)].join("\n"));
        for (way, percentage) in [(RECORDED, 98), (WAITED, 95)] {
            let (asked, answered) = self.answered.get(way).copied().unwrap_or_default();
            assert!(
                answered * 100 >= asked * percentage,
                "{self}\n{}",
                self.unanswered[..self.unanswered.len().min(8)].join("\n")
            );
        }
        // Whether a Job counts a stopped pod is a race, which a short run may never lose.
        let wanted = if self.jobs.values().sum::<usize>() < 100 { 2 } else { 3 };
        assert!(self.jobs.len() >= wanted, "too few kinds of end were on trial: {self}");
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "Jobs {:?}; {} wrong answers; {} gave 0 with no trace",
            self.jobs,
            self.wrong.len(),
            self.without_trace
        )?;
        self.answered
            .iter()
            .try_for_each(|(way, (asked, answered))| write!(f, "; {answered} of {asked} answered {way}"))
    }
}
