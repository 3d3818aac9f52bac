//! Lays out the whole answer: its opening sentences, its tables, and one pod in full.

use std::io::{self, Write};

use super::{
    findings, job_table,
    layout::{LINE_LIMIT, Layout, Page, colour},
    notes, pod, pod_table, report, summary,
    timeline::{Step, write_steps},
};
use crate::{
    text::one_line,
    why::answer::{Answer, Note, PodRow, State, Table},
};

/// The first line of the piped text.
pub fn first_line(answer: &Answer) -> String {
    let line = match (&answer.nothing, &answer.summary, &answer.explained) {
        (Some(nothing), ..) if nothing.is_all_well => findings::all_is_well(answer),
        (Some(nothing), ..) => format!("There is {}.", findings::nothing(&answer.question, nothing)),
        (_, Some(rows), _) => summary::totals(rows),
        (.., Some(pod)) if answer.tables == [Table::Namesakes] => pod::sentence(pod),
        _ if let Some(finding) = answer.findings.first() => findings::sentence(finding, Layout::default()).1,
        _ if let Some(noun) = job_noun(answer) => job_table::totals(&answer.jobs, noun),
        _ if let Some(other) = answer.others.first().filter(|_| answer.pods.is_empty()) => {
            findings::sentence(other, Layout::default()).1
        }
        _ => pod_table::totals(&listed_pods(answer)),
    };
    one_line(line, LINE_LIMIT)
}

pub fn write_text(page: &mut Page, answer: &Answer) -> io::Result<()> {
    let with_namespace = answer.question.namespace.is_none();
    let write_pod =
        |page: &mut Page, pod| report::write(page, pod, answer.log.as_ref(), answer.question.shows_logs);
    if answer.nothing.is_some() {
        return page.text(&first_line(answer));
    } else if let Some(rows) = &answer.summary {
        return summary::write(page, rows, with_namespace);
    }
    if let (&[Table::Namesakes], Some(pod), [others @ .., _]) =
        (answer.tables, &answer.explained, &answer.pods[..])
    {
        write_pod(page, pod)?;
        if others.is_empty() {
            return Ok(());
        }
        let others = Vec::from_iter(others);
        page.paragraph(&format!("Others have had this name. {}", pod_table::totals(&others)))?;
        pod_table::write(page, &others, with_namespace, true)?;
        return page.paragraph("To open one of them, give its UID in place of the name.");
    }
    for finding in &answer.findings {
        let (state, sentence) = findings::sentence(finding, page.layout);
        page.gap()?;
        page.styled(colour(state).bold(), &sentence)?;
    }
    if let Some(noun) = job_noun(answer) {
        page.paragraph(&job_table::totals(&answer.jobs, noun))?;
        job_table::write(page, &answer.jobs, with_namespace)?;
    }
    let pods = listed_pods(answer);
    if !pods.is_empty() {
        page.paragraph(&pod_table::totals(&pods))?;
        pod_table::write(page, &pods, with_namespace, false)?;
    }
    for other in &answer.others {
        let (state, sentence) = findings::sentence(other, page.layout);
        page.gap()?;
        page.styled(colour(state), &sentence)?;
    }
    if let Some(list) = &answer.events {
        let events = Vec::from_iter(list.events.iter().map(|event| Step::of_statement(event, true)));
        write_steps(page, &format!("Events about the {}", list.kind.to_lowercase()), &events, None)?;
    }
    for note in answer.notes.iter().filter(|note| !pods.is_empty() || !matches!(note, Note::LeftOut { .. })) {
        page.paragraph(&notes::of_answer(note, page.layout))?;
    }
    answer.explained.iter().try_for_each(|pod| page.gap().and_then(|()| write_pod(page, pod)))
}

/// `-o json`: a line for each row of a summary, for each Job of `why jobs`, or else for each pod. Returns
/// what belongs on standard error.
pub fn write_json_lines(out: &mut impl Write, answer: &Answer) -> io::Result<Option<String>> {
    match &answer.summary {
        Some(rows) => return summary::write_json(out, rows).map(|()| None),
        None if answer.tables == [Table::Jobs] => {
            return job_table::write_json(out, &answer.jobs).map(|()| None);
        }
        None => answer.records.iter().try_for_each(|record| out.write_all(&[record, &b"\n"[..]].concat()))?,
    }
    let left_out = answer.notes.iter().find(|note| matches!(note, Note::LeftOut { .. }));
    if let Some(other) = answer.others.first() {
        return Ok(Some(format!(
            "not all that is failing has a pod, and -o answer has the rest: {}",
            findings::sentence(other, Layout::default()).1
        )));
    }
    let no_line = || format!("there is no pod to print, and -o answer has the rest: {}", first_line(answer));
    Ok(left_out
        .map(|note| notes::of_answer(note, Layout::default()))
        .or(answer.records.is_empty().then(no_line)))
}

/// What a row of the table of Jobs is called, if there is such a table.
fn job_noun(answer: &Answer) -> Option<&'static str> {
    let nouns = [(Table::Jobs, "Job"), (Table::Runs, "run")];
    nouns
        .into_iter()
        .find(|(table, _)| answer.tables.contains(table) && !answer.jobs.is_empty())
        .map(|(_, noun)| noun)
}

fn listed_pods<'r, 'a>(answer: &'r Answer<'a>) -> Vec<&'r PodRow<'a>> {
    let is_notable = |row: &PodRow| row.pod.work_has_ended || row.state == State::Failing;
    let has = |table| answer.tables.contains(&table);
    answer
        .pods
        .iter()
        .filter(|row| has(Table::Pods) || (has(Table::NotablePods) && is_notable(row)))
        .collect()
}
