//! Segments built and searched through the public interface.

mod folders;
mod search;
mod text;
