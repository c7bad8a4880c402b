//! The eight models: which event does what to which channel.
//!
//! An event's code is three characters, of which the first names its model. What a pair of events stands for is told by
//! the class of the one that begins it.

use super::channels::*;

pub struct Model {
    /// As the metadata's `require` has it.
    pub name: &'static str,
    pub title: &'static str,
    pub letter: char,
    /// The newest that is known: major and minor.
    pub version: [u64; 2],
    /// The state in which a thread can have its events.
    pub needs: Shown,
    /// Whether it can have none while the kernel has taken its CPU.
    pub needs_cpu: bool,
    pub pairs: &'static [Pairs],
    /// The codes that change no channel, or their beginnings.
    pub ignored: &'static str,
    /// The channel that must be empty when a thread is done.
    pub subsystem: Option<Channel>,
    pub progress: Option<Channel>,
    pub tasks: Option<TaskRules>,
    pub breakdown: Option<Channel>,
}

/// Events that push the values from `first` on, in the order of their codes. The event that pops a value has the last
/// letter in the other case, or `]` for `[`.
pub struct Pairs {
    pub channel: Channel,
    pub first: i64,
    pub codes: &'static str,
}

/// The rules of a model's tasks, and the channels that show the one that runs.
pub struct TaskRules {
    pub id: Channel,
    pub label: Channel,
    pub application: Option<Channel>,
    pub rank: Option<Channel>,
    pub body: Option<Channel>,
    /// What the subsystem has while a task is begun. With none, `id` and `label` are stacks.
    pub in_body: Option<i64>,
    pub can_run_again: bool,
    /// Whether one can begin within another that is not paused.
    pub can_nest: bool,
}

/// What a breakdown shows for a CPU that makes progress in no subsystem.
pub const NO_SUBSYSTEM: i64 = 2;
/// Its events are `VSh` and `VSf`, which are not named as a pair.
pub const HUNGRY: i64 = 6;
pub const OFF_CPU: i64 = 3;

const PLAIN: Model = Model {
    name: "",
    title: "",
    letter: ' ',
    version: [1, 0],
    needs: Shown::WhileRunning,
    needs_cpu: false,
    pairs: &[],
    ignored: "",
    subsystem: None,
    progress: None,
    tasks: None,
    breakdown: None,
};

pub static MODELS: [Model; 8] = [
    Model {
        name: "ovni",
        title: "ovni",
        letter: 'O',
        version: [1, 1],
        needs: Shown::Always,
        needs_cpu: true,
        pairs: &[Pairs { channel: FLUSH, first: 1, codes: "OF[" }],
        ignored: "OB OU OHC OCn",
        ..PLAIN
    },
    Model { name: "kernel", title: "kernel", letter: 'K', needs: Shown::Always, ..PLAIN },
    Model {
        name: "nosv",
        title: "nOS-V",
        letter: 'V',
        version: [2, 7],
        needs: Shown::WhileActive,
        needs_cpu: true,
        pairs: &[
            Pairs { channel: NOSV, first: 7, codes: "VS[ VU[ VMa VMf" },
            Pairs { channel: NOSV, first: 7, codes: "VSN" },
            Pairs {
                channel: NOSV,
                first: 12,
                codes: "VAr VAd VAs VAp VAy VAw VAc VAa VAe VAl VAt VAu VAb VAo VAg VAk",
            },
            Pairs { channel: NOSV, first: 28, codes: "VAj VAm VAi VAn VHw VHd" },
        ],
        ignored: "VS@ VSr VSs VHa VHA",
        subsystem: Some(NOSV),
        progress: Some(NOSV_PROGRESS),
        tasks: Some(TaskRules {
            id: NOSV_TASK,
            label: NOSV_TYPE,
            application: Some(NOSV_APPLICATION),
            rank: Some(NOSV_RANK),
            body: Some(NOSV_BODY),
            in_body: Some(11),
            can_run_again: true,
            can_nest: false,
        }),
        breakdown: Some(17),
    },
    Model {
        name: "nanos6",
        title: "Nanos6",
        letter: '6',
        version: [1, 1],
        needs: Shown::WhileActive,
        needs_cpu: false,
        pairs: &[
            Pairs { channel: NANOS6, first: 3, codes: "6C[ 6U[ 6F[ 6O[ 6Sa 6Sp 6S[ 6Dr 6Du 6Bw 6Bf 6Bb 6Bu 6Ma 6Mf" },
            Pairs { channel: NANOS6, first: 18, codes: "6Wt 6W[ 6Ww 6Wm 6Ws 6Wr 6Wg" },
            Pairs { channel: NANOS6_ROLE, first: 1, codes: "6Hl 6Hm 6Hw 6He" },
        ],
        ignored: "6W* 6S@ 6Sr 6Ss 6t[ 6t]",
        subsystem: Some(NANOS6),
        progress: Some(NANOS6_PROGRESS),
        tasks: Some(TaskRules {
            id: NANOS6_TASK,
            label: NANOS6_TYPE,
            application: None,
            rank: Some(NANOS6_RANK),
            body: None,
            in_body: Some(1),
            can_run_again: false,
            can_nest: true,
        }),
        breakdown: Some(41),
    },
    Model {
        name: "nodes",
        title: "NODES",
        letter: 'D',
        pairs: &[Pairs { channel: NODES, first: 1, codes: "DR[ DU[ DW[ DI[ DT[ DC[ DS[ DP[" }],
        subsystem: Some(NODES),
        ..PLAIN
    },
    Model {
        name: "mpi",
        title: "MPI",
        letter: 'M',
        pairs: &[
            Pairs { channel: MPI, first: 1, codes: "MUi MUt MUf MW[ MWa MWy MWs MT[ MTa MTy MTs" },
            Pairs { channel: MPI, first: 12, codes: "MR[ MS[ MSb MSr MSs MRs MRo Mr[ Ms[ Msb Msr Mss Mrs Mro" },
            Pairs { channel: MPI, first: 26, codes: "MAg MAr MAa MCb MDb MDg ME[ MEs MEb MDs MCs MCe" },
            Pairs { channel: MPI, first: 38, codes: "Mag Mar Maa Mcb Mdb Mdg Me[ Mes Meb Mds Mcs Mce" },
        ],
        subsystem: Some(MPI),
        ..PLAIN
    },
    Model {
        name: "tampi",
        title: "TAMPI",
        letter: 'T',
        pairs: &[Pairs { channel: TAMPI, first: 1, codes: "TCi TGc TLi TLp TQa TQt TRc TRt TRa TRs TTc TTw" }],
        subsystem: Some(TAMPI),
        ..PLAIN
    },
    Model {
        name: "openmp",
        title: "OpenMP",
        letter: 'P',
        version: [1, 2],
        pairs: &[
            Pairs { channel: OPENMP, first: 1, codes: "PBf PBj PBb" },
            Pairs { channel: OPENMP, first: 5, codes: "PBt PIa PIr PI[ PWd PWc PWy PWs PWe PWi" },
            Pairs { channel: OPENMP, first: 15, codes: "PTa PTc PTd PTr PT[ PTi PTs PTg PTt PTw PTy" },
            Pairs { channel: OPENMP, first: 26, codes: "PA[ PCf PCi PMi PMu PH[" },
        ],
        ignored: "PBs PBS",
        subsystem: Some(OPENMP),
        tasks: Some(TaskRules {
            id: OPENMP_TASK,
            label: OPENMP_LABEL,
            application: None,
            rank: None,
            body: None,
            in_body: None,
            can_run_again: false,
            can_nest: true,
        }),
        breakdown: Some(53),
        ..PLAIN
    },
];

impl Model {
    /// The channel and the value of a pair's event, and whether it is the one that pushes.
    pub fn half(&self, code: &str) -> Option<(Channel, i64, bool)> {
        let (family, last) = code.split_at_checked(2)?;
        let other = match *last.as_bytes() {
            [b']'] => "[".into(),
            [letter] if letter.is_ascii_alphabetic() => char::from(letter ^ 0x20).to_string(),
            _ => String::new(),
        };
        let opener = format!("{family}{other}");
        self.pairs.iter().find_map(|pairs| {
            let mut values = pairs.codes.split(' ').zip(pairs.first..);
            let (own, value) = values.find(|&(own, _)| own == code || own == opener)?;
            Some((pairs.channel, value, own == code))
        })
    }
}
