//! A barrier inside a branch, a helper or a closure makes the buffers forget what was announced before
//! it. Whichever way the code is then left, and whatever hides that, the next access gets its barrier.

use crate::barriers::{Case, cases, check, check_needed, x};

#[tilefold::kernels(targets(sm_90, gfx942, gfx1100))]
mod gpu {
    use tilefold::prelude::*;

    type Out = ViewMut<u32, Fixed<1, 256>>;
    type In = View<u32, Fixed<1, 1024>>;
    type Slots = Shared<u32, S<256>>;
    type Block = Scratch<AllReduceProblem<u32, S<256>, X>>;

    #[kernel(threads = 256)]
    pub fn a_closure_runs_again(x: In, y: Out, mut s: Slots, mut scratch: Block) {
        let t = thread_id();
        static_for::<0, 4, 1>(|k| {
            let sum = all_reduce(x.at([t + 256 * k]), Sum, &mut scratch);
            if t == 0 {
                s[k] = sum;
            }
        });
        y.set([t], s[t % 4]);
    }

    fn total(value: u32, scratch: &mut Block) -> u32 {
        all_reduce(value, Sum, scratch)
    }

    #[kernel(threads = 256)]
    pub fn with_its_barrier_in_a_helper(x: In, y: Out, mut s: Slots, mut scratch: Block) {
        let t = thread_id();
        static_for::<0, 2, 1>(|k| s[t] = total(x.at([t + 256 * k]), &mut scratch) + t as u32);
        y.set([t], s[255 - t]);
    }

    fn put_unless_zero(s: &mut Slots, value: u32, scratch: &mut Block) {
        if all_reduce(value, Max, scratch) == 0 {
            return;
        }
        s[thread_id()] = value;
    }

    #[kernel(threads = 256)]
    pub fn a_helper_returns_early(x: In, y: Out, mut s: Slots, mut scratch: Block) {
        let t = thread_id();
        put_unless_zero(&mut s, x.at([t]), &mut scratch);
        y.set([t], s[255 - t]);
    }

    fn put_and_ask(s: &mut Slots, value: u32, scratch: &mut Block) -> Option<u32> {
        let max = all_reduce(value, Max, scratch).checked_sub(1)?;
        s[thread_id()] = value;
        max.checked_sub(1000)?.checked_add(1)
    }

    #[kernel(threads = 256)]
    pub fn a_question_mark(x: In, y: Out, mut s: Slots, mut scratch: Block) {
        let t = thread_id();
        let extra = put_and_ask(&mut s, x.at([t]), &mut scratch).unwrap_or(0);
        y.set([t], s[255 - t] + extra);
    }

    macro_rules! leave_unless {
        ($stays:expr) => {
            let t = $stays;
            if !t {
                return;
            }
        };
    }

    fn put_some(s: &mut Slots, value: u32) {
        let t = thread_id();
        leave_unless!(t < 100);
        s[t] = value;
    }

    #[kernel(threads = 256)]
    pub fn a_macro_hides_a_return(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        put_some(&mut s, x.at([t]));
        leave_unless!(t < 50);
        y.set([t], s[99 - t]);
    }

    #[kernel(threads = 256)]
    pub fn all_take_a_macro_s_return(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        leave_unless!(block_id() < x.cols());
        s[t] = x.at([t]);
        s[t] += 1;
        y.set([t], s[255 - t]);
    }

    macro_rules! set {
        (let $name:ident = $value:expr) => {
            let $name = $value;
        };
        ($name:ident = $value:expr) => {
            $name = $value
        };
    }

    #[kernel(threads = 256)]
    pub fn a_macro_hides_a_variable(x: In, y: Out, mut s: Slots) {
        let (t, mut shift) = (thread_id(), 0);
        s[t + shift] = x.at([t]);
        set!(shift = 255 - t);
        set!(let t = shift);
        y.set([shift], s[t]);
    }

    /// `paste!` is from another crate, so the compiler checks that it does not return.
    #[kernel(threads = 256)]
    pub fn a_foreign_macro_stays(x: In, y: Out, mut s: Slots) {
        let (t, last) = (thread_id(), 255);
        tilefold::__private::paste!(assert!(last > 0));
        s[t] = tilefold::__private::paste!(x.at([t]));
        y.set([t], s[last - t]);
    }

    fn get(s: &Slots, at: usize) -> u32 {
        s[at]
    }

    #[kernel(threads = 256)]
    pub fn a_helper_is_called_unseen(x: In, y: Out, mut s: Slots) {
        let (t, pointer) = (thread_id(), get);
        s[t] = x.at([t]);
        let other = pointer(&s, 255 - t);
        y.set([t], other + if t < 9 { get(&s, 0) } else { 0 });
    }

    #[kernel(threads = 256)]
    pub fn a_moving_closure_holds_another(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        y.set([t], (0..2).map(move |i| (0..2).map(|j| s[2 * i + j]).sum::<u32>()).sum());
    }

    #[kernel(threads = 256)]
    #[deny(unused_braces)]
    pub fn a_closure_s_result_borrows_a_temporary(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        match [t, 255 - t].iter().max_by_key(|&&i| -> u32 { s[i] }) {
            Some(&best) if best != t => y.set([t], s[best]),
            _ => y.set([t], 1),
        }
    }

    #[kernel(threads = 256)]
    pub fn a_closure_returns_a_closure(x: In, y: Out, mut s: Slots) {
        let t = thread_id();
        s[t] = x.at([t]);
        let s = &s;
        y.set([t], (0..2).flat_map(|i| (0..2).map(move |j| s[(t + 64 * i + j) % 256])).sum());
    }
}

const CASES: &[Case] = cases! {
    a_closure_runs_again: 5, None, |t| (0..256).map(|i| x(256 * (t % 4) + i)).sum();
    with_its_barrier_in_a_helper: 3, None, |t| (256..512).map(x).sum::<u32>() + 255 - t;
    a_helper_returns_early: 2, None, |t| x(255 - t);
    a_question_mark: 2, None, |t| x(255 - t);
    a_macro_hides_a_return: 1, None, |t| if t < 50 { x(99 - t) } else { 0 };
    all_take_a_macro_s_return: 1, None, |t| x(255 - t) + 1;
    a_macro_hides_a_variable: 1, None, x;
    a_foreign_macro_stays: 1, None, |t| x(255 - t);
    a_helper_is_called_unseen: 1, None, |t| x(255 - t) + if t < 9 { x(0) } else { 0 };
    a_moving_closure_holds_another: 1, None, |_| (0..4).map(x).sum();
    a_closure_s_result_borrows_a_temporary: 1, None, |t| if t < 128 { x(255 - t) } else { 1 };
    a_closure_returns_a_closure: 1, None, |t| [0, 1, 64, 65].map(|i| x((t + i) % 256)).iter().sum();
};

#[test]
fn each_kernel_is_right_with_the_expected_barriers() {
    check(CASES);
}

#[test]
fn each_barrier_is_needed() {
    check_needed(CASES);
}
