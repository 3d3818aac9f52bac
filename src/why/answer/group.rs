//! The first failure among the pods of a selector or an owner.

use super::PodRow;
use crate::job::{self, FirstFailure, Group};

/// Goes back from `last`, among the pods of its namespace. With `needs_workload`, only those of its own workload
/// count, since nothing else holds the pods of a whole namespace or a node together.
pub fn first_failure<'a, 'r>(
    last: &PodRow<'a>,
    pods: &'r [PodRow<'a>],
    needs_workload: bool,
) -> Option<(FirstFailure<'a>, &'r PodRow<'a>)> {
    let group = pods.iter().filter(|other| {
        let has_same_workload =
            other.pod.is(last.pod) || (last.workload.is_some() && other.workload == last.workload);
        other.pod.work_has_ended
            && other.namespace == last.namespace
            && (has_same_workload || !needs_workload)
    });
    let first = job::first_failure(last.pod, &Vec::from_iter(group.clone().map(|row| row.pod)), Group::Other);
    Some((first, group.into_iter().find(|row| row.pod.is(first.pod))?))
}
