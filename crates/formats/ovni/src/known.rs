//! What the events of ovni's programming models mean.

use tracemill_core::{Kind, Type};

pub type Field = (&'static str, Scalar);

#[derive(Clone, Copy)]
pub enum Scalar {
    U32,
    I32,
    U64,
    I64,
    /// The rest of the payload, up to a NUL.
    Text,
}

/// Events that open a span, by the start of their code and then by its last letter. The code that closes one has that
/// letter in the other case, or `]` for `[`.
const PAIRS: &[(&str, &str)] = &[
    (
        "6W",
        "[worker loop|ttask handling|wworker switch|mworker migration|sworker suspension|rworker wake-up|gsponge mode",
    ),
    ("6C", "[task creation"),
    ("6U", "[task submission"),
    ("6F", "[function spawn"),
    ("6t", "[task body"),
    ("6O", "[taskfor share"),
    ("6D", "rdependency registration|udependency release"),
    ("6S", "[serving tasks|aready-task hand-over|pready-task processing"),
    ("6B", "btask blocked|utask unblocking|wtaskwait|ftimed wait"),
    ("6H", "eexternal thread|wworker thread|lleader thread|mmain thread"),
    ("DR", "[access registration"),
    ("DU", "[access release"),
    ("DW", "[wait for an if0 task"),
    ("DI", "[inline if0 task"),
    ("DT", "[taskwait"),
    ("DC", "[task creation"),
    ("DS", "[task submission"),
    ("DP", "[function spawn"),
    ("MU", "fMPI_Finalize|iMPI_Init|tMPI_Init_thread"),
    ("MW", "[MPI_Wait|aMPI_Waitall|sMPI_Waitsome|yMPI_Waitany"),
    ("MT", "[MPI_Test|aMPI_Testall|sMPI_Testsome|yMPI_Testany"),
    ("MS", "[MPI_Send|bMPI_Bsend|rMPI_Rsend|sMPI_Ssend"),
    ("Ms", "[MPI_Isend|bMPI_Ibsend|rMPI_Irsend|sMPI_Issend"),
    ("MR", "[MPI_Recv|sMPI_Sendrecv|oMPI_Sendrecv_replace"),
    ("Mr", "[MPI_Irecv|sMPI_Isendrecv|oMPI_Isendrecv_replace"),
    ("MA", "gMPI_Allgather|rMPI_Allreduce|aMPI_Alltoall"),
    ("Ma", "gMPI_Iallgather|rMPI_Iallreduce|aMPI_Ialltoall"),
    ("MC", "bMPI_Barrier|eMPI_Exscan|sMPI_Scan"),
    ("Mc", "bMPI_Ibarrier|eMPI_Iexscan|sMPI_Iscan"),
    ("MD", "bMPI_Bcast|gMPI_Gather|sMPI_Scatter"),
    ("Md", "bMPI_Ibcast|gMPI_Igather|sMPI_Iscatter"),
    ("ME", "[MPI_Reduce|sMPI_Reduce_scatter|bMPI_Reduce_scatter_block"),
    ("Me", "[MPI_Ireduce|sMPI_Ireduce_scatter|bMPI_Ireduce_scatter_block"),
    ("OF", "[trace flush"),
    ("OU", "[unsorted region"),
    ("PB", "bbarrier|jbarrier at a join|fbarrier at a fork|tbarrier of tasks|sbusy wait"),
    ("PI", "acritical lock|rcritical unlock|[critical region"),
    (
        "PW",
        "ddistribute construct|ydynamic loop set-up|cdynamic loop chunk|sstatic loop|esections construct|isingle construct",
    ),
    (
        "PT",
        "atask memory|cdependency check|dtask copy|rdependency release|[task run|iif0 task run|stask scheduling|gtaskgroup|ttaskwait|wdependency wait|ytaskyield",
    ),
    ("PA", "[attached"),
    ("PM", "iruntime microtask|uuser microtask"),
    ("PH", "[worker thread"),
    ("PC", "ffork|iruntime start-up"),
    ("TL", "iTAMPI call|pTAMPI polling"),
    ("VS", "[blocking scheduler service|Nnon-blocking scheduler service"),
    (
        "VA",
        "rnosv_create|dnosv_destroy|snosv_submit|pnosv_pause|ynosv_yield|wnosv_waitfor|cnosv_schedpoint|anosv_attach|enosv_detach",
    ),
    (
        "VA",
        "lnosv_mutex_lock|tnosv_mutex_trylock|unosv_mutex_unlock|bnosv_barrier_wait|onosv_cond_wait|gnosv_cond_signal",
    ),
    ("VA", "knosv_cond_broadcast|jnosv_join|mnosv_join_all|inosv_wait|nnosv_wait_all"),
    ("VH", "wworker thread|ddelegate thread"),
    ("6M", "aallocation|fdeallocation"),
    ("VM", "aallocation|fdeallocation"),
    ("VU", "[task submission"),
    ("VH", "aattached thread"),
    ("TC", "inon-blocking operation"),
    ("TG", "cglobal array check"),
    ("TQ", "aqueue insertion|tqueue transfer"),
    ("TR", "ccompleted request|trequest test|atest of all requests|stest of some requests"),
    ("TT", "cticket creation|wticket wait"),
];

/// Other events, by their codes. Tasks, marks and states become spans in the analysis, which goes by these codes.
const MOMENTS: &[(&str, &str)] = &[
    ("6Yc VYc POc", "declares a type of task"),
    ("6Tc VTc VTC PPc", "a new task"),
    ("6Tx VTx PPx", "a task starts"),
    ("6Te VTe PPe", "a task is done"),
    ("6Tp VTp", "a task is paused"),
    ("6Tr VTr", "a task goes on"),
    ("PQx", "a work-sharing region starts"),
    ("PQe", "a work-sharing region is done"),
    ("OM[", "pushes a mark"),
    ("OM]", "pops a mark"),
    ("OM=", "sets a mark"),
    ("KCO", "the kernel takes the CPU away"),
    ("KCI", "the kernel gives the CPU back"),
    ("OHx", "the thread starts"),
    ("OHr", "the thread goes on"),
    ("OHp", "the thread is paused"),
    ("OHc", "the thread is about to pause"),
    ("OHw", "the thread is about to go on"),
    ("OHe", "the thread is done"),
    ("6W*", "wakes another worker"),
    ("6S@ VS@", "keeps a task for itself"),
    ("6Sr VSr", "is handed a task"),
    ("6Ss VSs", "hands a task over"),
    ("6Pp VPp", "is now making progress"),
    ("6Pr VPr", "is now resting"),
    ("6Pa VPa", "is now absorbing noise"),
    ("VSh", "runs out of work"),
    ("VSf", "has work again"),
    ("VWC", "hardware counter values"),
    ("OAr", "pins another thread to a CPU"),
    ("OAs", "pins itself to a CPU"),
    ("OB.", "latency probe"),
    ("OHC", "spawns a thread"),
    ("OCn", "the number of CPUs"),
];

impl Scalar {
    pub fn size(self) -> usize {
        [4, 4, 8, 8, 0][self as usize]
    }

    pub fn ty(self) -> Type {
        match self {
            Self::U32 | Self::U64 => Type::unsigned(8 * self.size() as u32),
            Self::I32 | Self::I64 => Type::signed(8 * self.size() as u32),
            Self::Text => Type::Text { padded: true, width: None },
        }
    }
}

pub fn fields(code: &str) -> &'static [Field] {
    use Scalar::*;
    match code {
        "6Yc" | "VYc" | "POc" => &[("typeid", U32), ("label", Text)],
        "6Tc" | "VTc" | "VTC" | "PPc" => &[("taskid", U32), ("typeid", U32)],
        "6Tx" | "6Te" | "6Tp" | "6Tr" | "PPx" | "PPe" => &[("taskid", U32)],
        "VTx" | "VTe" | "VTp" | "VTr" => &[("taskid", U32), ("bodyid", U32)],
        "PQx" | "PQe" => &[("typeid", U32)],
        "OAr" => &[("cpu", I32), ("tid", I32)],
        "OAs" | "OCn" => &[("cpu", I32)],
        "OHC" => &[("cpu", I32), ("tag", U64)],
        "OHx" => &[("cpu", I32), ("tid", I32), ("tag", U64)],
        "OM[" | "OM]" | "OM=" => &[("value", I64), ("type", I32)],
        "VWC" => &[("value", I64)],
        _ => &[],
    }
}

/// Whether ovni's tools expect a jumbo event, however small.
pub fn is_jumbo(code: &str) -> bool {
    matches!(code, "6Yc" | "VYc" | "POc" | "VWC")
}

/// What is known of a code.
pub struct Meaning {
    pub kind: Kind,
    pub description: String,
    /// For half a span, its name.
    pub span: Option<String>,
}

pub fn meaning(code: &str) -> Option<Meaning> {
    let family = code.get(..2)?;
    let last = code.chars().nth(2)?;
    for entry in PAIRS.iter().filter(|(known, _)| *known == family).flat_map(|(_, entries)| entries.split('|')) {
        let opener = entry.chars().next()?;
        let what = &entry[1..];
        let closer = if opener == '[' { ']' } else { char::from(opener as u8 ^ 0x20) };
        let span = || Some(format!("{family}{opener} {what}"));
        if last == opener {
            return Some(Meaning { kind: Kind::Begin, description: format!("start of {what}"), span: span() });
        } else if last == closer {
            return Some(Meaning { kind: Kind::End, description: format!("end of {what}"), span: span() });
        }
    }
    let (_, what) = MOMENTS.iter().find(|(codes, _)| codes.split(' ').any(|known| known == code))?;
    Some(Meaning { kind: Kind::Instant, description: (*what).into(), span: None })
}
