//! A private copy of just the sections of an ELF file that hold its symbols.
//!
//! blazesym maps the file that it is given, and follows links in it. The target's own file could
//! shrink under that mapping, or link to anything. This copy can do neither.

use std::fs::File;
use std::io::Write;

use object::NativeEndian as Native;
use object::elf::{self, FileHeader64, SectionHeader64};
use object::pod::{bytes_of, bytes_of_slice};
use rustix::fs::{MemfdFlags, SealFlags};

use crate::process::OpenElf;

const NAMES: &[u8] = b"\0.shstrtab\0.symtab\0.strtab\0.dynsym\0.dynstr\0";

pub fn symbols_only(source: &OpenElf) -> Option<File> {
    let mut image = vec![0; size_of::<FileHeader64<Native>>()];
    let null: SectionHeader64<Native> = *object::pod::from_bytes(&[0; 64]).ok()?.0;
    let mut headers = vec![null];
    let mut add = |name: &str, mut header: SectionHeader64<Native>, content: &[u8]| {
        image.resize(image.len().next_multiple_of(8), 0);
        let name = memchr::memmem::find(NAMES, name.as_bytes()).unwrap_or(0);
        header.sh_name.set(Native, name as u32);
        header.sh_flags.set(Native, 0);
        header.sh_offset.set(Native, image.len() as u64);
        header.sh_size.set(Native, content.len() as u64);
        // A symbol table's strings are added right after it.
        header.sh_link.set(Native, headers.len() as u32 + 1);
        headers.push(header);
        image.extend_from_slice(content);
    };
    let mut strings_header = null;
    strings_header.sh_type.set(Native, elf::SHT_STRTAB);
    add(".shstrtab", strings_header, NAMES);
    for (kind, name, strings_name) in
        [(elf::SHT_SYMTAB, ".symtab", ".strtab"), (elf::SHT_DYNSYM, ".dynsym", ".dynstr")]
    {
        if let Some(table) = source.elf.sections.iter().find(|section| section.kind() == kind)
            && let Some(symbols) = source.read(table.bytes())
            && let Some(strings) = source.elf.linked(table).and_then(|it| source.read(it.bytes()))
        {
            add(name, table.header, &symbols);
            add(strings_name, strings_header, &strings);
        }
    }

    image.resize(image.len().next_multiple_of(8), 0);
    let mut header = source.elf.header;
    header.e_phoff.set(Native, 0);
    header.e_phnum.set(Native, 0);
    header.e_shoff.set(Native, image.len() as u64);
    header.e_shnum.set(Native, headers.len() as u16);
    header.e_shstrndx.set(Native, 1);
    image[..size_of_val(&header)].copy_from_slice(bytes_of(&header));
    image.extend_from_slice(bytes_of_slice(&headers));

    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let mut copy = File::from(rustix::fs::memfd_create("symbols", flags).ok()?);
    copy.write_all(&image).ok()?;
    rustix::fs::fcntl_add_seals(&copy, SealFlags::SHRINK | SealFlags::GROW | SealFlags::WRITE)
        .ok()?;
    Some(copy)
}
