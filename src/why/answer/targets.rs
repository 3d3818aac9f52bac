//! Makes the answer: the rows of all that is asked about, then what each kind of target makes of them, and
//! last the doubts and the filters, which are the same for all.

use foldhash::HashMap;
use itertools::Itertools;

use super::{
    Answer, Doubt, EventList, Finding, JobRow, NodeFinding, Note, OwnerFinding, Pod, PodRow, State, Table,
    Verdict, cron_job,
    group::{self, Bond, Judgement, Members},
    node, workload,
};
use crate::{
    api::Outcome,
    cause::Detail,
    job::{FirstFailure, OptIn},
    service::Resource,
    why::{
        known::{Known, jobs::KnownJob, workloads::kind_and_name},
        question::{JobChoice, OwnerName, Target},
    },
};

impl<'a> Answer<'a> {
    pub fn of(known: &'a Known) -> Self {
        let mut answer = Self::unfiltered(known);
        answer.question = known.question.clone();
        answer.weigh_what_was_not_read(known);
        answer.filter(known);
        answer
    }

    /// The answer before the doubts and the filters, which already has the pod to explain.
    pub fn unfiltered(known: &'a Known) -> Self {
        let question = &known.question;
        let mut answer = Self::with_rows(known);
        match &question.target {
            Target::Pod(_) => answer.about_pod(known),
            Target::All => answer.about_all(known),
            Target::Node(name) => answer.about_node(known, name),
            Target::Jobs => {
                (answer.verdict, answer.tables) =
                    (answer.judge(known, Bond::Workload).verdict, &[Table::Jobs])
            }
            Target::Job(_) => answer.about_job(known),
            Target::CronJob(name) => answer.about_cron_job(known, &name.name),
            Target::Workload(name) => answer.about_workload(known, name),
            Target::Owner(_) => answer.about_owner(known),
        }
        answer.note_progress(known);
        answer
    }

    fn with_rows(known: &'a Known) -> Self {
        // Where the selector chooses a Job and none of its pods, only a failure is proof enough.
        let is_proven = |(job, row): &(&KnownJob, JobRow)| {
            known.plan.jobs != JobChoice::OfPods
                || !(job.has_unselected_pods && job.pods.is_empty() && row.verdict.status == Ok(0))
        };
        let jobs = known.asked_jobs().into_iter().map(|job| (job, JobRow::of(known, job)));
        let (known_jobs, jobs): (Vec<_>, Vec<_>) = jobs.filter(is_proven).unzip();
        let places = known_jobs
            .iter()
            .enumerate()
            .flat_map(|(place, job)| job.pods.iter().map(move |key| (key, place)));
        let places: HashMap<_, _> = places.collect();
        let pods = known.asked_pods().into_iter();
        let pods =
            pods.map(|pod| PodRow { job: places.get(&pod.key).copied(), ..PodRow::of(known, pod) }).collect();
        Self {
            jobs,
            pods,
            tables: &[Table::Pods],
            unread: known.sources.unread.keys().copied().collect(),
            ..Self::default()
        }
    }

    fn members(&self) -> Members<'_, 'a> {
        Members { pods: self.pods.iter().collect(), jobs: self.jobs.iter().collect() }
    }

    fn judge(&self, known: &'a Known, bond: Bond) -> Judgement<'a> {
        group::judge(known, &self.members(), &self.jobs, bond)
    }

    /// Opens with a finding, and explains the pod that it rests on, unless an earlier one has a pod.
    fn open_with(&mut self, known: &'a Known, finding: Finding<'a>) {
        let inner = match &finding {
            Finding::Owner(_, cause) => cause.as_deref(),
            finding => Some(finding),
        };
        let job = match inner {
            Some(Finding::Job(job)) => Some(&**job),
            Some(Finding::CronJob(cron_job)) => cron_job.latest.as_ref(),
            _ => None,
        };
        self.notes.extend(job.into_iter().flat_map(notes_about));
        let pod = match inner {
            Some(Finding::Pod(pod)) => Some((**pod).clone()),
            Some(Finding::Workload(workload)) => workload.pod.clone(),
            Some(Finding::FirstFailure { first, namespace }) => {
                self.notes.extend(earlier_failure(*first));
                Pod::of(known, namespace, first.pod)
            }
            _ => job.and_then(|job| job.explained.as_deref().cloned()),
        };
        let gone = if let Some(&Finding::GonePod(gone)) = inner {
            Some(gone)
        } else {
            job.and_then(|job| job.gone_pod)
        };
        if let Some(gone) = gone.filter(|_| self.events.is_none()) {
            let events =
                known.events.about_pod(&gone.namespace, &gone.pod).into_iter().map(|event| &event.said);
            self.events = Some(EventList { kind: "Pod", name: &gone.pod.name, events: events.collect() });
        }
        self.explained = self.explained.take().or(pod);
        self.findings.push(finding);
    }

    fn about_pod(&mut self, known: &'a Known) {
        if let Some(gone) = &known.gone_pod {
            // Any pod may have been stopped after it had done its work, so that alone proves nothing.
            let is_told = gone.pod.result != Outcome::Unknown && !gone.pod.was_plainly_deleted();
            let verdict = Verdict::ended(gone.pod.result, None);
            self.verdict = if is_told { verdict } else { verdict.doubted(Doubt::EndNotSeen) };
            return self.open_with(known, Finding::GonePod(gone));
        }
        self.verdict = self.pods.last().map_or(self.verdict, PodRow::verdict);
        self.verdict.is_final &= self.pods.iter().all(|row| row.pod.work_has_ended);
        self.tables = &[Table::Namesakes];
        self.explained = self.pods.last().and_then(|row| Pod::of(known, row.namespace, row.pod));
    }

    fn about_all(&mut self, known: &'a Known) {
        let is_selected = !known.question.selector.whole.is_empty();
        let Judgement { verdict, finding } = group::judge_with_owners(
            known,
            &self.pods,
            &self.jobs,
            if is_selected { Bond::Selector } else { Bond::Workload },
        );
        // A file with one pod needs no name to be given, but that pod's success does not hide what its owner says.
        let has_one_pod = self.pods.len() == 1 && known.question.is_about_files;
        if let Some(own) = self.pods.first().filter(|_| has_one_pod).map(PodRow::verdict) {
            let has_owner =
                self.jobs.iter().any(|job| job.was_read) || matches!(finding, Some(Finding::Owner(..)));
            if own.status == verdict.status || !(is_selected || (has_owner && own.status == Ok(0))) {
                return self.about_pod(known);
            }
        }
        self.verdict = verdict;
        // A whole namespace is no group, so its answer opens with a finding only where no row would show that.
        let has_no_row = |finding: &Finding| match finding {
            Finding::Job(job) => job.has_ended() && (job.explained.is_none() || job.verdict.status.is_err()),
            Finding::Owner(owner, None) => owner.state != State::Succeeded,
            _ => false,
        };
        let is_worth_telling = |finding: &Finding| {
            is_selected || has_one_pod || (has_no_row(finding) && !known.plan.lists_workloads)
        };
        finding.filter(is_worth_telling).into_iter().for_each(|finding| self.open_with(known, finding));
    }

    fn about_job(&mut self, known: &'a Known) {
        self.verdict = Verdict::of_several(self.jobs.iter().rev().map(|job| job.verdict)).unwrap_or_default();
        let findings: Vec<_> = self.jobs.iter().map(|job| Finding::Job(job.in_full(known).into())).collect();
        findings.into_iter().for_each(|finding| self.open_with(known, finding));
    }

    /// Those in which the owner that is asked about, or anything of it, was found.
    fn namespaces(&self, known: &'a Known) -> Vec<&'a str> {
        let of_rows =
            self.jobs.iter().map(|job| job.namespace).chain(self.pods.iter().map(|row| row.namespace));
        of_rows.chain(known.asked_owners().map(|(key, _)| key.namespace())).sorted().dedup().collect()
    }

    fn about_cron_job(&mut self, known: &'a Known, name: &'a str) {
        let findings = self.namespaces(known).into_iter().map(|namespace| {
            cron_job::finding(
                known,
                namespace,
                name,
                &Vec::from_iter(self.jobs.iter().filter(|run| run.namespace == namespace)),
            )
        });
        let findings: Vec<_> = findings.collect();
        self.verdict =
            Verdict::of_several(findings.iter().map(|finding| finding.verdict)).unwrap_or_default();
        self.tables = &[Table::Runs];
        findings.into_iter().for_each(|finding| self.open_with(known, Finding::CronJob(finding.into())));
    }

    fn about_workload(&mut self, known: &'a Known, OwnerName { kind, name, .. }: &'a OwnerName) {
        let refused = known
            .events
            .objects()
            .filter(|key| !matches!(kind_and_name(key).0, "Pod" | "Node" | "PersistentVolumeClaim"));
        let namespaces =
            self.namespaces(known).into_iter().chain(refused.map(|key| key.namespace())).sorted().dedup();
        let findings = namespaces.filter_map(|namespace| {
            let pods: Vec<_> = self.pods.iter().filter(|row| row.namespace == namespace).collect();
            let finding = workload::finding(known, (namespace, kind, name), &pods);
            let is_live = pods.iter().any(|row| !row.pod.work_has_ended);
            (finding.replicas.is_some() || finding.refusal.is_some() || is_live).then_some(finding)
        });
        let findings: Vec<_> = findings.collect();
        let verdict = Verdict::of_several(findings.iter().map(|finding| finding.verdict));
        self.unready_since = findings.iter().filter_map(|finding| finding.unready_since).min();
        findings.into_iter().for_each(|finding| self.open_with(known, Finding::Workload(finding.into())));

        // A workload that is gone ended as its newest pod did.
        let newest = self.pods.last().filter(|_| verdict.is_none_or(|verdict| verdict.status != Ok(0)));
        let first = newest
            .filter(|row| row.is_undone())
            .and_then(|row| group::first_failure(row, self.pods.iter(), false));
        let first = first.map(|(first, row)| (first, row.namespace));
        let of_pods = first.map(|(first, _)| Verdict::of_ended_pod(first.pod));
        let unproven = newest.map(|row| row.verdict().doubted(Doubt::OwnerNotRead(Resource::of_kind(kind))));
        self.verdict = verdict.or(of_pods).or(unproven).unwrap_or_default();
        if let Some((first, namespace)) =
            first.filter(|(first, _)| first.followers > 0 && !first.pod.was_plainly_deleted())
        {
            self.open_with(known, Finding::FirstFailure { first, namespace });
        }
        let deleted = self.pods.iter().filter(|row| kind == "Deployment" && row.pod.was_plainly_deleted());
        let last =
            deleted.max_by_key(|row| row.pod.order()).and_then(|row| Pod::of(known, row.namespace, row.pod));
        let last = last.filter(|pod| !pod.deleters.is_empty());
        self.notes
            .extend(last.map(|Pod { row, deleters, .. }| Note::LastDeletion { pod: row.name, deleters }));
    }

    fn about_owner(&mut self, known: &'a Known) {
        let judgements = self.namespaces(known).into_iter().map(|namespace| {
            let mut members = self.members();
            members.pods.retain(|row| row.namespace == namespace);
            members.jobs.retain(|job| job.namespace == namespace);
            let owner = known.asked_owners().find(|(key, _)| key.namespace() == namespace);
            if let Some(owner) = owner.and_then(|(key, _)| OwnerFinding::of(known, key)) {
                return group::judge_owner(known, owner, &members, &self.jobs);
            }
            let Judgement { verdict, finding } = group::judge(known, &members, &self.jobs, Bond::Owner);
            let doubt = Doubt::OwnerNotRead(known.sources.owner);
            Judgement {
                verdict: if verdict.status == Ok(0) { verdict.doubted(doubt) } else { verdict },
                finding,
            }
        });
        let judgements: Vec<_> = judgements.collect();
        self.verdict =
            Verdict::of_several(judgements.iter().map(|judgement| judgement.verdict)).unwrap_or_default();
        self.tables = &[Table::Jobs, Table::Pods];
        judgements
            .into_iter()
            .filter_map(|judgement| judgement.finding)
            .for_each(|finding| self.open_with(known, finding));
    }

    fn about_node(&mut self, known: &'a Known, name: &'a str) {
        let events = node::events(known, name);
        self.verdict = self.judge(known, Bond::Workload).verdict;
        self.findings.extend(NodeFinding::of(known, name, &self.members().pods, &events).map(Finding::Node));
        self.events = Some(EventList { kind: "Node", name, events });
        self.tables = &[Table::NotablePods];
    }

    /// What a wait needs beside the verdict.
    fn note_progress(&mut self, known: &'a Known) {
        let is_job = known.plan.jobs == JobChoice::Named;
        // Only its counts show the start of a Job that runs elsewhere.
        self.work_has_begun = self.jobs.iter().any(|job| job.managed_by.is_some() && job.attempts > 0)
            || self
                .pods
                .iter()
                .any(|row| row.pod.started_at.is_some() && (is_job || !row.pod.work_has_ended));
        let has_unseen_end = || self.pods.iter().any(|row| row.pod.end_was_not_seen());
        self.lacks_pods = match known.question.target {
            Target::Workload(_) => false,
            Target::CronJob(_) => self.jobs.last().is_some_and(|newest| newest.lacks_pods),
            _ => {
                self.jobs.iter().any(|job| job.lacks_pods)
                    || (self.jobs.is_empty() && has_unseen_end())
                    || self.findings.iter().any(|it| self.is_ahead_of_its_pods(it))
            }
        };
        let job =
            || self.jobs.iter().find(|job| !job.verdict.is_final).map(|job| Finding::Job(job.clone().into()));
        let owner = self
            .findings
            .iter()
            .find(|it| matches!(it, Finding::CronJob(_) | Finding::Workload(_) | Finding::Owner(..)));
        let pod = || {
            let working = self.pods.iter().filter(|row| !row.pod.work_has_ended && row.is_listed);
            let worst = working.min_by_key(|row| (row.state != State::Failing, row.name))?;
            Some(Finding::Pod(Pod::of(known, worst.namespace, worst.pod)?.into()))
        };
        self.awaited = job().or(owner.cloned()).or_else(pod);
    }

    /// An owner's end can be seen a moment before that of the Jobs or the pods which it follows from.
    fn is_ahead_of_its_pods(&self, finding: &Finding) -> bool {
        let is_any_at_work = self.jobs.iter().any(|job| !job.verdict.is_final)
            || self.pods.iter().any(|row| row.job.is_none() && !row.pod.work_has_ended);
        matches!(finding, Finding::Owner(owner, _) if owner.result.is_some() && is_any_at_work)
    }
}

fn earlier_failure(first: FirstFailure) -> Option<Note> {
    Some(Note::EarlierFailure { earlier: first.earlier?, first: first.pod })
}

fn notes_about<'a>(job: &JobRow<'a>) -> impl Iterator<Item = Note<'a>> + use<'a> {
    let stopped = job.ended.iter().filter(|pod| pod.detail == Some(Detail::JobFailed)).count();
    let notes = [
        job.conclusion().and_then(|conclusion| earlier_failure(conclusion.first_failure?)),
        (stopped > 0).then_some(Note::StoppedByFailedJob(stopped)),
        (job.opt_in == OptIn::JobOnly).then_some(Note::AnnotationIsOnJob),
    ];
    notes.into_iter().flatten()
}
