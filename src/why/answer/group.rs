//! The verdict of many pods: those of a selector, a namespace, a file, a node or a custom owner.
//!
//! Whatever owns a pod answers for it. A Job that retried a pod and completed has succeeded, and a workflow
//! whose pods have all succeeded has not, until it says so.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::{Doubt, Finding, JobRow, OwnerFinding, Pod, PodRow, State, Verdict};
use crate::{
    api::{JobOutcome, Outcome},
    ending::Key,
    job::{self, FirstFailure},
    why::known::Known,
};

/// Pods and Jobs, oldest first.
#[derive(Default)]
pub(super) struct Members<'r, 'a> {
    pub pods: Vec<&'r PodRow<'a>>,
    pub jobs: Vec<&'r JobRow<'a>>,
}

pub(super) struct Judgement<'a> {
    pub verdict: Verdict,
    /// What explains it. A success needs nothing.
    pub finding: Option<Finding<'a>>,
}

/// How pods are held together, which decides how far the search for a first failure goes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Bond {
    /// Nothing but its own workload holds a pod of a whole namespace or a node to others.
    Workload,
    Selector,
    /// An owner restarts a pod by creating it anew under the same name.
    Owner,
}

/// Puts the pods and Jobs under the custom owners that answer for them, and judges them all together.
pub(super) fn judge_with_owners<'a>(
    known: &'a Known,
    pods: &[PodRow<'a>],
    jobs: &[JobRow<'a>],
    bond: Bond,
) -> Judgement<'a> {
    let mut owner_of = HashMap::new();
    let mut owners = BTreeMap::<&Key, (OwnerFinding, Members)>::new();
    let mut others = Members::default();
    let mut jobs_owners = HashMap::new();
    for row in pods {
        let owner = owner_of
            .entry((row.namespace, row.workload))
            .or_insert_with(|| OwnerFinding::above(known, row.namespace, row.workload?));
        let Some(owner) = owner else {
            others.pods.push(row);
            continue;
        };
        jobs_owners.extend(row.job.map(|job| (job, owner.key)));
        owners.entry(owner.key).or_insert_with(|| (owner.clone(), Members::default())).1.pods.push(row);
    }
    for (place, job) in jobs.iter().enumerate() {
        let members = jobs_owners.get(&place).and_then(|owner| owners.get_mut(owner));
        members.map_or(&mut others, |(_, members)| members).jobs.push(job);
    }
    let of_owners = owners.into_values().map(|(owner, members)| judge_owner(known, owner, &members, jobs));
    let has_others = !(others.pods.is_empty() && others.jobs.is_empty());
    let all: Vec<_> =
        has_others.then(|| judge(known, &others, jobs, bond)).into_iter().chain(of_owners).collect();
    let worst = all
        .into_iter()
        .min_by_key(|Judgement { verdict, .. }| (verdict.is_final, verdict.status == Ok(0), verdict.state));
    worst.unwrap_or(Judgement { verdict: Verdict::default(), finding: None })
}

/// `all_jobs` are those that the pods' places refer to.
pub(super) fn judge_owner<'a>(
    known: &'a Known,
    mut owner: OwnerFinding<'a>,
    members: &Members<'_, 'a>,
    all_jobs: &[JobRow<'a>],
) -> Judgement<'a> {
    let of_members = judge(known, members, all_jobs, Bond::Owner);
    let own = Judgement { verdict: owner.verdict(), finding: None };
    let Judgement { verdict, finding } = match owner.result {
        None => {
            let state = match of_members.verdict.state {
                State::Succeeded | State::Unknown => owner.state,
                _ if owner.is_suspended => owner.state,
                state if state.is_failure() => State::Failing,
                state => state,
            };
            Judgement {
                verdict: Verdict::not_ended(state),
                finding: of_members.finding.filter(|_| !owner.is_suspended),
            }
        }
        Some(Outcome::Succeeded) => {
            // The owner has only its Jobs' word, which a stopped pod that exited with 0 makes false.
            let is_unproven = |job: &&&JobRow| {
                job.outcome() == Some(JobOutcome::WorkLost)
                    || (job.end.is_some() && job.verdict.status.is_err())
            };
            let latest = members
                .jobs
                .iter()
                .rev()
                .unique_by(|job| job.name)
                .find(is_unproven)
                .map(|job| of_job(known, job));
            let of_pod = || {
                owner.lost_work(&members.pods).map(|row| of_failure(row, FirstFailure::alone(row.pod, &[])))
            };
            match latest.or_else(of_pod) {
                Some(lost) => lost,
                None if owner.may_have_lost_work(known, !members.jobs.is_empty()) => {
                    Judgement { verdict: own.verdict.doubted(Doubt::EndNotSeen), ..own }
                }
                None => own,
            }
        }
        Some(Outcome::Failed) => match failure(known, members, all_jobs, Bond::Owner) {
            // An operator deletes the pods that are left when it gives up.
            Some(Judgement { finding: Some(Finding::FirstFailure { first, .. }), .. })
                if first.pod.was_plainly_deleted() && first.followers == 0 =>
            {
                own
            }
            failure => failure.filter(|failure| failure.verdict.status.is_ok()).unwrap_or(own),
        },
        Some(_) => own,
    };
    let verdict = Verdict { is_final: owner.result.is_some(), ..verdict };
    owner.state = verdict.state;
    Judgement { verdict, finding: Some(Finding::Owner(owner.into(), finding.map(Box::new))) }
}

/// Goes by the Jobs, and by the pods that have none.
pub(super) fn judge<'a>(
    known: &'a Known,
    members: &Members<'_, 'a>,
    all_jobs: &[JobRow<'a>],
    bond: Bond,
) -> Judgement<'a> {
    let failure = failure(known, members, all_jobs, bond);
    let has_failed = failure.as_ref().is_some_and(|failure| failure.verdict.status.is_ok());
    // Once others have failed, nothing is gained by waiting for a pod whose node is silent.
    let is_live = |row: &&&PodRow| {
        !row.pod.work_has_ended && row.job.is_none() && !(has_failed && row.pod.is_stranded())
    };
    let pod = members.pods.iter().filter(is_live).min_by_key(|row| (row.state, row.name));
    let job = members.jobs.iter().filter(|job| !job.verdict.is_final).min_by_key(|job| job.verdict.state);
    let of_job =
        job.map(|job| if job.verdict.state.is_failure() { State::Failing } else { job.verdict.state });
    let Some(state) = pod.map(|row| row.state).into_iter().chain(of_job).min() else {
        let verdict = Verdict {
            is_final: !(members.pods.is_empty() && members.jobs.is_empty()),
            ..Verdict::ended(Outcome::Succeeded, None)
        };
        return failure.unwrap_or(Judgement { verdict, finding: None });
    };
    let of_pod = || Some(Finding::Pod(Pod::of(known, pod?.namespace, pod?.pod)?.into()));
    let live = match job.filter(|_| of_job == Some(state)) {
        Some(job) => (state != State::Healthy).then(|| Finding::Job(job.in_full(known).into())),
        None => of_pod().filter(|_| state != State::Healthy),
    };
    let failure = failure.filter(|_| has_failed).and_then(|failure| failure.finding);
    let finding = if state == State::Failing { live.or(failure) } else { failure.or(live) };
    Judgement { verdict: Verdict::not_ended(state), finding }
}

/// `None` if all that has ended has done its part.
fn failure<'a>(
    known: &'a Known,
    members: &Members<'_, 'a>,
    all_jobs: &[JobRow<'a>],
    bond: Bond,
) -> Option<Judgement<'a>> {
    let jobs: Vec<_> =
        members.jobs.iter().copied().filter(|job| job.has_ended() && job.verdict.status != Ok(0)).collect();
    let last_pods: HashMap<_, _> = jobs
        .iter()
        .filter_map(|job| job.conclusion().and_then(|it| it.last_pod).or(job.pod))
        .map(|pod| (&pod.name, &pod.uid))
        .collect();
    let newest: HashMap<_, _> =
        members.pods.iter().filter(|_| bond == Bond::Owner).map(|row| (row.name, row.uid)).collect();
    let ends_its_work = |row: &&&PodRow| match row.job {
        Some(_) => last_pods.get(&row.pod.name) == Some(&&row.pod.uid),
        None => newest.get(row.name).is_none_or(|uid| *uid == row.uid),
    };
    // An operator deletes the other pods after a failure, also those that never ran.
    let undone = members.pods.iter().filter(|row| row.is_undone()).filter(ends_its_work);
    let last = undone
        .max_by_key(|row| (row.pod.is_failure(), bond != Bond::Owner || !row.pod.was_plainly_deleted()));
    let has_no_pod =
        || jobs.iter().rev().min_by_key(|job| job.verdict.status.is_err()).map(|job| of_job(known, job));
    let Some(last) = last else { return has_no_pod() };
    let was_retried = |row: &PodRow| row.job.is_some_and(|job| all_jobs[job].verdict.status == Ok(0));
    let others = members.pods.iter().copied().filter(|row| !was_retried(row));
    let (first, row) = first_failure(last, others, bond == Bond::Workload)?;
    // Within one Job, its own account holds.
    let job = last.job.filter(|_| row.job == last.job).map(|job| &all_jobs[job]);
    Some(match job {
        Some(job)
            if job.outcome() == Some(JobOutcome::WorkLost)
                || !job.pod.is_some_and(|pod| pod.is(first.pod)) =>
        {
            of_job(known, job)
        }
        _ => of_failure(row, first),
    })
}

fn of_job<'a>(known: &'a Known, job: &JobRow<'a>) -> Judgement<'a> {
    Judgement { verdict: job.verdict, finding: Some(Finding::Job(job.in_full(known).into())) }
}

fn of_failure<'a>(row: &PodRow<'a>, first: FirstFailure<'a>) -> Judgement<'a> {
    Judgement {
        verdict: Verdict::of_ended_pod(first.pod),
        finding: Some(Finding::FirstFailure { first, namespace: row.namespace }),
    }
}

/// Goes back from `last`, among the pods of its namespace, and with `needs_workload` only of its own workload.
pub(super) fn first_failure<'a, 'r>(
    last: &PodRow<'a>,
    pods: impl Iterator<Item = &'r PodRow<'a>>,
    needs_workload: bool,
) -> Option<(FirstFailure<'a>, &'r PodRow<'a>)> {
    let group = Vec::from_iter(pods.filter(|other| {
        let has_same_workload =
            other.pod.is(last.pod) || (last.workload.is_some() && other.workload == last.workload);
        (other.pod.work_has_ended || other.pod.is_stranded())
            && other.namespace == last.namespace
            && (has_same_workload || !needs_workload)
    }));
    let first = job::first_failure(last.pod, &Vec::from_iter(group.iter().map(|row| row.pod)));
    Some((first, group.into_iter().find(|row| row.pod.is(first.pod))?))
}
