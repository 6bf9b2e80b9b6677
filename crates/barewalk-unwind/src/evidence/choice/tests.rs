use super::{
    A,
    Choice::{self, Damaged, Guess, Nothing, Proved},
    Evidence, F,
    Finder::{self, Chain, Entry, Forward, Scan, Start, Table},
    choose,
};

type Row = (Finder, A, F);
const SURE: A = A::empty();
const NONE: F = F::empty();

fn choice(rows: &[Row]) -> Choice {
    choose(rows.iter().map(|&(finder, assumptions, facts)| Evidence { finder, assumptions, facts }))
}

#[test]
fn one_candidate() {
    let cases: &[(Row, Choice)] = &[
        ((Table, SURE, NONE), Proved(0)),
        ((Table, SURE, F::DISPUTED), Proved(0)),
        ((Table, SURE, F::LEADS_ELSEWHERE), Guess(0)),
        ((Table, SURE, F::FOLLOWS_NO_CALL), Guess(0)),
        ((Table, SURE, F::NO_RETURN_ADDRESS), Damaged(0)),
        ((Table, SURE, F::LACKS_MEMORY), Damaged(0)),
        ((Table, SURE, F::LACKS_REGISTER), Nothing),
        ((Table, SURE, F::ILL_FORMED), Nothing),
        ((Forward, A::RETURNS_HERE, NONE), Guess(0)),
        ((Forward, A::RETURNS_HERE, F::CONVENTIONAL), Proved(0)),
        ((Forward, A::RETURNS_HERE, F::CONVENTIONAL | F::NO_RETURN_ADDRESS), Damaged(0)),
        ((Forward, A::RETURNS_HERE, F::CONVENTIONAL | F::DISPUTED), Guess(0)),
        ((Forward, A::CALLEE_RETURNS, F::CONVENTIONAL), Guess(0)),
        ((Forward, A::CALLEE_RETURNS, F::CONVENTIONAL | F::NO_RIVAL), Proved(0)),
        ((Forward, A::CALLEE_RETURNS, F::CONVENTIONAL | F::NO_RETURN_ADDRESS), Nothing),
        ((Forward, A::OTHER_POPS, F::CONVENTIONAL | F::NO_RIVAL), Guess(0)),
        ((Forward, A::OTHER_POPS, F::CALL_LEADS_HERE), Proved(0)),
        ((Forward, A::TAIL_CALL, F::CONVENTIONAL | F::NO_RIVAL | F::CALLER_RESOLVES), Guess(0)),
        ((Forward, A::TAIL_CALL, F::FRAME_FITS | F::DISPUTED), Proved(0)),
        // A frame that nearly fits is no proof by itself.
        ((Entry, A::FRAME_SIZE, F::CALL_LEADS_HERE), Guess(0)),
        ((Entry, A::FRAME_SIZE, F::CALL_LEADS_HERE | F::NO_RIVAL), Proved(0)),
        ((Entry, A::SAME_FRAME, F::NO_RIVAL | F::CALLER_RESOLVES), Guess(0)),
        ((Start, A::IS_ENTRY, F::NO_RIVAL), Guess(0)),
        ((Start, A::IS_ENTRY, F::ENTRY_RETURNS), Proved(0)),
        ((Chain, A::KEEPS_RECORD, F::LINKED), Guess(0)),
        ((Chain, A::KEEPS_RECORD, F::LINKED | F::NO_RIVAL), Proved(0)),
        ((Scan, A::IS_LIVE, F::NO_RIVAL | F::CALLER_RESOLVES | F::CALL_LEADS_HERE), Guess(0)),
    ];
    for &(row, expected) in cases {
        assert_eq!(choice(&[row]), expected, "{row:?}");
    }
    assert_eq!(choice(&[]), Nothing);
}

#[test]
fn two_candidates() {
    let smashed = (Table, SURE, F::NO_RETURN_ADDRESS);
    let unlikely = (Forward, A::TAIL_CALL, NONE);
    let cases: &[([Row; 2], Choice)] = &[
        // A guessed entry, a chain or a scan never overrules a table. The code itself can.
        ([smashed, (Start, A::IS_ENTRY, F::ENTRY_RETURNS | F::DISPUTED)], Damaged(0)),
        ([smashed, (Chain, A::KEEPS_RECORD, F::LINKED | F::NO_RIVAL | F::DISPUTED)], Damaged(0)),
        ([smashed, (Scan, A::IS_LIVE, F::DISPUTED)], Damaged(0)),
        ([smashed, (Forward, SURE, F::DISPUTED)], Proved(1)),
        ([smashed, (Entry, A::RETURNS, F::FRAME_FITS | F::DISPUTED)], Proved(1)),
        ([smashed, (Forward, A::RETURNS_HERE, F::CONVENTIONAL | F::DISPUTED)], Guess(1)),
        // Of two proofs, the one that assumed less.
        ([(Chain, A::KEEPS_RECORD, F::FRAME_FITS), (Entry, A::RETURNS, F::FRAME_FITS)], Proved(1)),
        ([(Forward, A::RETURNS, F::FRAME_FITS), (Entry, A::RETURNS, F::FRAME_FITS)], Proved(0)),
        // Of two guesses, the one with more in its favour.
        ([unlikely, (Scan, A::IS_LIVE, F::NO_RIVAL)], Guess(0)),
        ([unlikely, (Entry, A::FRAME_SIZE, F::CALL_LEADS_HERE)], Guess(1)),
        ([(Chain, A::KEEPS_RECORD, F::LEADS_ELSEWHERE), (Scan, A::IS_LIVE, NONE)], Guess(1)),
    ];
    for (rows, expected) in cases {
        assert_eq!(choice(rows), *expected, "{rows:?}");
    }
}

#[test]
fn nothing_that_a_check_contradicts_is_proved() {
    let (against, in_favour) = (
        F::BAD_RULE | F::BAD_WORD,
        F::all() - (F::BAD_RULE | F::BAD_WORD | F::DISPUTED | F::MAY_HAVE_STRAYED),
    );
    for assumptions in A::all().members().map(|it| it.0).chain([SURE]) {
        assert_eq!(choice(&[(Forward, assumptions, in_favour)]), Proved(0));
        for (fact, _) in against.members() {
            assert_ne!(choice(&[(Forward, assumptions, in_favour | fact)]), Proved(0), "{fact:?}");
        }
    }
}
