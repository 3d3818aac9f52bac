//! A label selector. The API server applies it where it can. It cannot for files, for `why jobs`, or for the
//! terms about a record's own labels, such as `pod-status-guard.io/oom-killed`, which no pod has.

use crate::api::{PodExit, labels};

#[derive(Clone, Debug, Default)]
pub struct Selector {
    pub whole: String,
    /// Without the terms about a record's own labels.
    pub of_pods: String,
    /// The first term that cannot be matched here. An API server may still take it, or says what is wrong.
    pub unknown_term: Option<String>,
    terms: Vec<Term>,
}

#[derive(Clone, Debug)]
struct Term {
    key: String,
    /// `None` for any value.
    values: Option<Vec<String>>,
    is_negated: bool,
}

impl From<&str> for Selector {
    fn from(text: &str) -> Self {
        let mut is_in_list = false;
        let parts = text.split(|character| {
            is_in_list = character == '(' || (is_in_list && character != ')');
            character == ',' && !is_in_list
        });
        let mut selector = Self { whole: text.to_owned(), ..Self::default() };
        let mut of_pods = Vec::new();
        for part in parts.filter(|_| !text.trim().is_empty()) {
            let term = Term::parse(part.trim());
            if !term.as_ref().is_some_and(|term| labels::is_own(&term.key)) {
                of_pods.push(part);
            }
            match term {
                Some(term) => selector.terms.push(term),
                None => drop(selector.unknown_term.get_or_insert_with(|| part.to_owned())),
            }
        }
        Self { of_pods: of_pods.join(","), ..selector }
    }
}

impl Selector {
    /// `label` gives the value of the label with a key.
    pub fn matches<'a>(&self, label: impl Fn(&str) -> Option<&'a str>) -> bool {
        self.terms.iter().all(|term| term.matches(label(&term.key)))
    }

    pub fn matches_record(&self, record: &PodExit) -> bool {
        self.matches(|key| label_of(record, &labels::on_record(key)))
    }

    pub fn own_terms_match(&self, record: &PodExit) -> bool {
        let mut own = self.terms.iter().filter(|term| labels::is_own(&term.key));
        own.all(|term| term.matches(label_of(record, &term.key)))
    }
}

fn label_of<'a>(record: &'a PodExit, key: &str) -> Option<&'a str> {
    record.metadata.labels.as_ref()?.get(key).map(String::as_str)
}

impl Term {
    fn parse(text: &str) -> Option<Self> {
        let is_word =
            |word: &str| word.chars().all(|each| each.is_ascii_alphanumeric() || "-_./".contains(each));
        let term = |key: &str, values: Option<Vec<&str>>, is_negated| {
            let is_valid =
                !key.is_empty() && is_word(key) && values.iter().flatten().all(|value| is_word(value));
            let values = values.map(|values| values.into_iter().map(str::to_owned).collect());
            is_valid.then(|| Self { key: key.to_owned(), values, is_negated })
        };
        if let Some(key) = text.strip_prefix('!') {
            return term(key.trim(), None, true);
        }
        let (key, rest) = text.split_at(text.find([' ', '=', '!']).unwrap_or(text.len()));
        if rest.is_empty() {
            return term(key, None, false);
        }
        let after = |operator| rest.trim().strip_prefix(operator).map(str::trim);
        if let Some(value) = after("!=").or(after("==")).or(after("=")) {
            return term(key, Some(vec![value]), after("!=").is_some());
        }
        let list = after("notin").or(after("in"))?.strip_prefix('(')?.strip_suffix(')')?;
        term(key, Some(list.split(',').map(str::trim).collect()), after("notin").is_some())
    }

    fn matches(&self, value: Option<&str>) -> bool {
        let is_wanted =
            |value: &str| self.values.as_ref().is_none_or(|values| values.iter().any(|each| each == value));
        value.is_some_and(is_wanted) != self.is_negated
    }
}
