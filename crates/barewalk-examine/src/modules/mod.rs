//! The modules of a Linux process.
//!
//! The loader's list is the truth about what is loaded, and where. The kernel's maps give each
//! module's full path, and the modules that the list lacks.

mod loader;
mod maps;
mod unlisted;

use barewalk_unwind::{Image, Memory};
pub use loader::{Link, Loader};
pub use maps::{MapsEntry, VDSO, without_deleted};

/// A dynamic section further than this from its module's base is a sign of damage.
const MAX_MODULE_BYTES: u64 = 1 << 32;

/// What the kernel and the loader say of a process.
#[derive(Clone, Copy, Debug, Default)]
pub struct Known {
    /// The base of the file that the kernel started.
    pub started: u64,
    /// The base of the kernel's own module, or 0.
    pub vdso: u64,
    /// The loader's list.
    pub loader: Loader,
}

/// A module that was found.
#[derive(Clone, Copy, Debug)]
pub struct Found<'a> {
    /// The address of its file header.
    pub base: u64,
    /// What it is called.
    pub name: Name<'a>,
    /// Whether the kernel or the loader knows of it.
    pub is_listed: bool,
    /// Whether it is the program.
    pub is_program: bool,
}

/// Where a module's path is to be had.
#[derive(Clone, Copy, Debug)]
pub enum Name<'a> {
    /// From a mapping of its file.
    Mapped(&'a MapsEntry<'a>),
    /// From the C string at this address.
    Loaded(u64),
    /// It is the file that the kernel started.
    Started,
    /// It has no file.
    Vdso,
}

/// Room for one module of the loader's list.
#[derive(Clone, Copy, Debug)]
pub struct Listed {
    base: u64,
    end: u64,
    /// An address whose mapping names the file. Programs move their code to other memory, but hardly
    /// their dynamic sections.
    anchor: u64,
    /// `None` once the module has been passed on.
    name: Option<Name<'static>>,
}

impl Listed {
    /// What fills the room before its first use.
    pub const EMPTY: Self = Self { base: 0, end: 0, anchor: 0, name: None };
}

/// Calls a function with each mapping, from the lowest up.
pub type Mappings<'a> = &'a mut dyn FnMut(&mut dyn FnMut(&MapsEntry<'_>));

impl Known {
    /// How much room [`Known::each_module`] needs.
    pub fn room(&self, memory: &dyn Memory) -> usize {
        2 + self.loader.links(memory).count()
    }

    /// Calls `visit` once for each module. It answers with the module's size, if it finds that out.
    pub fn each_module(
        &self,
        memory: &dyn Memory,
        room: &mut [Listed],
        mappings: Mappings<'_>,
        visit: &mut dyn FnMut(Found<'_>) -> u64,
    ) {
        let mut list = List { room, length: 0 };
        list.add(memory, self.started, None, Name::Started);
        list.add(memory, self.vdso, None, Name::Vdso);
        let mut in_program = None;
        for link in self.loader.links(memory) {
            in_program.get_or_insert(link.dynamic);
            list.add(memory, link.bias, Some(link.dynamic), Name::Loaded(link.name));
        }
        let in_program = in_program.unwrap_or(self.started);
        let mut pass_on = |base: u64, end: u64, name: Name<'_>, is_listed| {
            let is_program = (base..end).contains(&in_program);
            base.saturating_add(visit(Found { base, name, is_listed, is_program })).max(end)
        };

        let (mut starts, mut covered) = (unlisted::Starts::default(), 0);
        mappings(&mut |entry| {
            let is_file = entry.path.starts_with(b"/") || entry.path == VDSO.as_bytes();
            if !is_file || entry.is_device() {
                return;
            }
            match list.holding(entry.addresses.start) {
                Some(listed) => {
                    if listed.name.take_if(|_| entry.addresses.contains(&listed.anchor)).is_some() {
                        listed.end = pass_on(listed.base, listed.end, Name::Mapped(entry), true);
                    }
                }
                None if entry.addresses.start < covered => {}
                None => {
                    if let Some(base) = starts.base_for(memory, entry) {
                        let end = base
                            + Image::at(memory, base)
                                .map_or(0, |image| image.size().min(MAX_MODULE_BYTES));
                        covered = pass_on(base, end, Name::Mapped(entry), false);
                    }
                }
            }
        });
        for listed in list.all().iter().rev() {
            listed.name.map(|name| pass_on(listed.base, listed.end, name, true));
        }
    }
}

/// Highest first, which is nearly the loader's own order.
struct List<'a> {
    room: &'a mut [Listed],
    length: usize,
}

impl List<'_> {
    fn all(&mut self) -> &mut [Listed] {
        self.room.get_mut(..self.length).unwrap_or_default()
    }

    fn holding(&mut self, address: u64) -> Option<&mut Listed> {
        let above = self.all().partition_point(|listed| listed.base > address);
        self.all().get_mut(above).filter(|listed| address < listed.end)
    }

    /// Passes over a link that the module's own headers contradict.
    #[inline(never)]
    fn add(
        &mut self,
        memory: &dyn Memory,
        base: u64,
        dynamic: Option<u64>,
        name: Name<'static>,
    ) -> Option<()> {
        let (anchor, size) = match Image::at(memory, base) {
            Some(image) => (image.dynamic_section(memory).unwrap_or(base), image.size()),
            None if may_be_header(memory, base) => {
                let anchor = dynamic.unwrap_or(base);
                (anchor, anchor.checked_sub(base).filter(|&bytes| bytes < MAX_MODULE_BYTES)? + 1)
            }
            None => return None,
        };
        if base == 0
            || dynamic.is_some_and(|dynamic| dynamic != anchor)
            || self.holding(base).is_some()
        {
            return None;
        }
        let above = self.all().partition_point(|listed| listed.base > base);
        let lower = self.room.get_mut(above..=self.length)?;
        lower.copy_within(..lower.len() - 1, 1);
        *lower.first_mut()? =
            Listed { base, end: base.saturating_add(size), anchor, name: Some(name) };
        self.length += 1;
        Some(())
    }
}

/// Whether nothing speaks against a module at `address`, of whose headers a core lacks some or all.
fn may_be_header(memory: &dyn Memory, address: u64) -> bool {
    matches!(memory.array(address), None | Some([0x7f, b'E', b'L', b'F']))
}
