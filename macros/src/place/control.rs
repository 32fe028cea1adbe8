//! Branches and early exits: where threads part ways, and where a barrier can still go.

use super::access::{Guard, clash};
use super::form::Form;
use super::walk::{Event, Loop, Walker};
use proc_macro2::Span;
use syn::{BinOp, Error, Expr, Ident, parse_quote};

const NO_PLACE: &str = "this access to shared memory may meet another thread's, but only some threads get here\n\
    no barrier can go between the two, so move one out of the thread-dependent branch or loop\n\
    a loop over `block_stride(n)` may write `s[i]`";
const NOT_TOGETHER: &str = "all threads must use a shared buffer this way together, but only some get here\n\
    move this out of the thread-dependent branch, loop or closure, and above any early return";

impl Walker<'_, '_> {
    /// Notes that only some threads take a jump to `target`.
    pub fn part_ways(&mut self, target: Option<usize>) {
        match target {
            Some(place) => drop(self.findings.ragged_loops.insert(self.loops[place].id)),
            None => {
                self.findings.ragged_from = Some(
                    self.findings
                        .ragged_from
                        .map_or(self.statement, |first| first.min(self.statement)),
                )
            }
        }
    }

    /// Walks code that runs only if a value of the form `condition` says so.
    pub fn under<R>(
        &mut self,
        condition: &Form,
        guard: Guard,
        walk: impl FnOnce(&mut Self) -> R,
    ) -> R {
        let (outer, mark) = ((self.divergent, self.guard.clone()), self.events.len());
        self.guard = Guard {
            only: guard.only.or(outer.1.only.clone()),
            below: guard.below.or(outer.1.below.clone()),
        };
        if !condition.is_uniform() {
            self.divergent.get_or_insert(self.loops.len());
        }
        let result = walk(self);
        (self.divergent, self.guard) = outer;
        for place in mark..self.events.len() {
            if let (&Event::Jump(target), false) = (&self.events[place], condition.is_uniform())
                && target.is_none_or(|place| place < self.loops.len())
            {
                self.part_ways(target);
            }
        }
        result
    }

    /// Reports what divergent code, from event `mark` on, cannot do without a barrier inside it.
    pub fn check_divergent(&mut self, mark: usize) -> bool {
        let collective = self.events[mark..].iter().find_map(|event| match event {
            Event::Collective(span) => Some(Error::new(*span, NOT_TOGETHER)),
            _ => None,
        });
        let error = collective.or_else(|| {
            clash(&self.accesses(mark), self.loops.len())
                .map(|access| Error::new(access.span, NO_PLACE))
        });
        let Some(error) = error else { return true };
        self.errors.push(error);
        self.give_up(mark);
        false
    }

    /// Finishes a construct that only some threads enter, unless it lies in a larger one.
    pub fn close_divergent(&mut self, expr: &mut Expr, mark: usize) {
        if self.divergent.is_none() && self.check_divergent(mark) {
            self.hoist(expr, mark);
        }
    }

    /// The same for a branch, whose condition all threads evaluate. Its events start at `start`, and
    /// those of the arms at `arms`.
    fn close_branch(&mut self, expr: &mut Expr, start: usize, arms: usize) {
        let mut events = self.events[start..arms].iter();
        let condition = match expr {
            Expr::If(branch) if start < arms && !binds(&branch.cond) => Some(&mut branch.cond),
            Expr::Match(branch) if events.any(|event| !matches!(event, Event::Barrier)) => {
                Some(&mut branch.expr)
            }
            _ => None,
        };
        let Some(condition) = condition else {
            return self.close_divergent(expr, start);
        };
        // The condition touches shared memory too, so a barrier may have to go between it and the arms.
        let name = Ident::new("__tilefold_condition", Span::mixed_site());
        let value = std::mem::replace(&mut **condition, parse_quote!(#name));
        let is_match = matches!(expr, Expr::Match(_));
        self.close_divergent(expr, arms);
        *expr = if is_match {
            // Its temporaries live through the arms.
            parse_quote!(match #value { #name => #expr })
        } else {
            parse_quote!({ let #name = #value; #expr })
        };
    }

    /// Walks a condition, binding its patterns, and works out which threads pass it.
    pub fn condition(&mut self, condition: &mut Expr) -> (Form, Guard) {
        let Expr::Binary(binary) = condition else {
            let Expr::Let(test) = condition else {
                return (self.expr(condition), Guard::default());
            };
            let form = self.apart(|walker| walker.expr(&mut test.expr));
            self.lend(&test.pat, &test.expr);
            self.bind(&test.pat, &form);
            return (form, Guard::default());
        };
        match binary.op {
            BinOp::And(_) | BinOp::Or(_) => {
                let (start, is_and) = (self.events.len(), matches!(binary.op, BinOp::And(_)));
                let (left, first) = self.condition(&mut binary.left);
                let first = if is_and { first } else { Guard::default() };
                let (right, second) =
                    self.under(&left, first.clone(), |walker| walker.condition(&mut binary.right));
                if !left.is_uniform() && !binds(condition) {
                    self.close_divergent(condition, start);
                }
                let both =
                    Guard { only: first.only.or(second.only), below: first.below.or(second.below) };
                (self.derived([&left, &right]), if is_and { both } else { Guard::default() })
            }
            BinOp::Eq(_) | BinOp::Lt(_) | BinOp::Gt(_) => {
                let (left, right) = (self.expr(&mut binary.left), self.expr(&mut binary.right));
                let bound = |thread: &Form, limit: &Form| {
                    limit
                        .sum()
                        .filter(|sum| thread.is_thread() && limit.is_uniform() && sum.is_steady())
                        .cloned()
                };
                let guard = match binary.op {
                    BinOp::Eq(_) => {
                        Guard { only: bound(&left, &right).or(bound(&right, &left)), below: None }
                    }
                    BinOp::Lt(_) => Guard { only: None, below: bound(&left, &right) },
                    _ => Guard { only: None, below: bound(&right, &left) },
                };
                (self.derived([&left, &right]), guard)
            }
            _ => (self.expr(condition), Guard::default()),
        }
    }

    /// Walks `expr` if it is control flow.
    pub fn control(&mut self, expr: &mut Expr) -> Option<Form> {
        let start = self.events.len();
        Some(match expr {
            Expr::Binary(syn::ExprBinary { op: BinOp::And(_) | BinOp::Or(_), .. }) => {
                self.condition(expr).0
            }
            Expr::If(branch) => {
                let (test, arms, then) = self.scoped(|walker| {
                    let (test, guard) = walker.condition(&mut branch.cond);
                    let arms = walker.events.len();
                    let then =
                        walker.under(&test, guard, |walker| walker.block(&mut branch.then_branch));
                    (test, arms, then)
                });
                let otherwise = branch.else_branch.as_mut().map(|(_, otherwise)| {
                    self.under(&test, Guard::default(), |walker| walker.expr(otherwise))
                });
                if !test.is_uniform() {
                    self.close_branch(expr, start, arms);
                }
                self.derived([&test, &then].into_iter().chain(&otherwise))
            }
            Expr::Match(branch) => {
                let mut forms = vec![self.apart(|walker| walker.expr(&mut branch.expr))];
                let (arms, mut test) = (self.events.len(), forms[0].clone());
                for arm in &mut branch.arms {
                    self.lend(&arm.pat, &branch.expr);
                    let form = self.scoped(|walker| {
                        walker.bind(&arm.pat, &forms[0]);
                        if let Some((_, guard)) = &mut arm.guard {
                            let passes = walker
                                .under(&test, Guard::default(), |walker| walker.condition(guard).0);
                            test = walker.derived([&test, &passes]);
                        }
                        walker.under(&test, Guard::default(), |walker| walker.expr(&mut arm.body))
                    });
                    forms.push(form);
                }
                if !test.is_uniform() {
                    self.close_branch(expr, start, arms);
                }
                self.derived(forms.iter().chain([&test]))
            }
            Expr::Block(syn::ExprBlock { label: None, block, .. })
            | Expr::Unsafe(syn::ExprUnsafe { block, .. }) => self.block(block),
            Expr::Block(_)
            | Expr::Loop(_)
            | Expr::While(_)
            | Expr::ForLoop(_)
            | Expr::Closure(_) => self.repeat(expr, None),
            Expr::Break(syn::ExprBreak { label, expr: value, .. }) => {
                value.iter_mut().for_each(|value| drop(self.expr(value)));
                self.jump(|target| {
                    label.as_ref().map_or(!target.is_block, |_| target.label == *label)
                })
            }
            Expr::Continue(syn::ExprContinue { label, .. }) => self
                .jump(|target| label.as_ref().map_or(!target.is_block, |_| target.label == *label)),
            Expr::Return(syn::ExprReturn { expr: value, .. }) => {
                let form = value.as_mut().map_or(Form::Uniform, |value| self.kept(value));
                self.leave(form)
            }
            Expr::Try(attempt) => {
                let form = self.expr(&mut attempt.expr);
                self.under(&form, Guard::default(), |walker| walker.leave(form.clone()));
                self.derived([&form])
            }
            _ => return None,
        })
    }

    /// Leaves the closure or the function, with a result of `form`.
    pub fn leave(&mut self, form: Form) -> Form {
        if !self.loops.iter().any(|outer| outer.is_closure) {
            self.returned.push(form);
        }
        self.jump(|target| target.is_closure)
    }

    fn jump(&mut self, is_target: impl Fn(&Loop) -> bool) -> Form {
        self.events.push(Event::Jump(self.loops.iter().rposition(is_target)));
        Form::Uniform
    }
}

/// Whether a condition has a `let` in it, and so cannot be moved into a variable.
fn binds(condition: &Expr) -> bool {
    match condition {
        Expr::Let(_) => true,
        Expr::Binary(binary) => binds(&binary.left) || binds(&binary.right),
        _ => false,
    }
}
