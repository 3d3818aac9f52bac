//! What turns on fractions of a second, which a test over a socket could only hope for.

use super::*;
use crate::witness::container::Creation;

/// One container, a clock, and what CRI would say of it now.
struct Story {
    tracker: Tracker,
    now: Instant,
    cri: Answer,
    questions: usize,
}

const ID: &str = "ab12";

fn status(state: State, exit_code: i32, reason: &str) -> Answer {
    let reason = reason.to_owned();
    Answer::Found(Box::new(Container { state, exit_code, reason, ..Container::default() }))
}

fn exit(code: i32) -> Change {
    Change::Exited(ProcessExit { pid: 7, code, at: None })
}

impl Story {
    fn created(cri: Answer) -> Self {
        let mut story = Self { tracker: Tracker::default(), now: Instant::now(), cri, questions: 0 };
        story.tracker.connected(true, story.now);
        story.event(Change::Created);
        story
    }

    fn running() -> Self {
        let mut story = Self::created(status(State::Running, 0, ""));
        assert!(story.pass(1000).is_empty() && story.questions == 1);
        story
    }

    fn event(&mut self, change: Change) {
        self.tracker.take_event(Event { id: ID.to_owned(), change }, self.now);
    }

    fn list(&mut self, state: Option<State>) {
        let listed = state.map(|state| Listed { id: ID.to_owned(), state, creation: Creation::default() });
        self.tracker.take_list(listed.into_iter().collect(), self.now);
    }

    /// Answers every question for so many milliseconds, and returns what was decided.
    fn pass(&mut self, milliseconds: u32) -> Vec<String> {
        for _ in 0..milliseconds {
            for id in self.tracker.questions(1, self.now) {
                self.questions += 1;
                self.tracker.take_answer(id, self.cri.clone(), self.now);
            }
            self.now += Duration::from_millis(1);
        }
        let words = |outcome| match outcome {
            Outcome::Exited(container) => format!("{} {}", container.exit_code, container.reason),
            Outcome::NotReal => "not real".to_owned(),
            Outcome::Removed(_) => "removed".to_owned(),
        };
        self.tracker.outcomes().into_iter().map(words).collect()
    }
}

#[test]
fn an_exit_waits_for_the_reason_that_only_cri_has_but_not_for_long() {
    let mut story = Story::running();
    story.event(exit(0));
    assert!(story.pass(1100).is_empty());
    story.cri = status(State::Exited, 0, "OOMKilled");
    assert_eq!(story.pass(25), ["0 OOMKilled"]);

    let mut story = Story::running();
    story.event(exit(3));
    assert_eq!(story.pass(1600), ["3 Error"]);
}

#[test]
fn an_oom_kill_whose_event_comes_after_the_exit_still_counts() {
    for (late, wanted) in [(Some(Change::OutOfMemory), "137 OOMKilled"), (None, "137 Error")] {
        let mut story = Story::running();
        story.cri = status(State::Exited, 137, "Error");
        story.event(exit(137));
        assert!(story.pass(100).is_empty());
        late.into_iter().for_each(|change| story.event(change));
        assert_eq!(story.pass(150), [wanted]);
    }
}

#[test]
fn a_255_is_real_only_with_its_event() {
    for (late, wanted) in [(Some(exit(255)), "255 Error"), (None, "not real")] {
        let mut story = Story::created(status(State::Exited, 255, "Error"));
        assert!(story.pass(1000).is_empty());
        late.into_iter().for_each(|change| story.event(change));
        assert_eq!(story.pass(1000), [wanted]);
    }
}

#[test]
fn an_answer_from_before_the_exit_does_not_make_a_container_a_sandbox() {
    let mut story = Story::created(status(State::Exited, 3, "Error"));
    let [id] = story.tracker.questions(1, story.now).try_into().unwrap();
    story.event(exit(3));
    story.tracker.take_answer(id, Answer::NotFound, story.now);
    assert_eq!(story.pass(100), ["3 Error"]);
}

#[test]
fn a_question_that_a_lost_connection_left_open_is_asked_again() {
    let mut story = Story::created(status(State::Exited, 3, "Error"));
    assert_eq!(story.tracker.questions(1, story.now), [ID]);
    story.tracker.connected(true, story.now);
    assert_eq!(story.pass(1), ["3 Error"]);
}

#[test]
fn questions_stop_for_a_sandbox_and_thin_out_for_a_runtime_that_fails() {
    let mut sandbox = Story::created(Answer::NotFound);
    assert!(sandbox.pass(200_000).is_empty() && sandbox.questions < 15, "{}", sandbox.questions);
    assert_eq!(sandbox.tracker.next_question_at(), None);

    let mut failing = Story::created(Answer::Failed);
    assert!(failing.pass(200_000).is_empty() && failing.questions < 30, "{}", failing.questions);
    failing.list(None);
    failing.list(None);
    assert!(failing.tracker.containers.is_empty());
}

#[test]
fn a_removal_is_told_once_and_the_container_is_then_forgotten() {
    for has_event in [true, false] {
        let mut story = Story::created(status(State::Exited, 3, "Error"));
        assert_eq!(story.pass(1), ["3 Error"]);
        story.list(Some(State::Exited));
        story.list(None);
        assert!(story.pass(1000).is_empty());
        if has_event {
            story.event(Change::Deleted);
        }
        story.list(None);
        assert_eq!(story.pass(1000), ["removed"]);
        assert!(story.questions == 1 && story.tracker.containers.is_empty());
    }
}
