//! The options that many builders share. Each macro takes the path of the field that it sets.
//! Doc comments before the field, where a macro takes them, add to the method's.

macro_rules! commit_message {
    ($(#[$more:meta])* $($field:ident).+) => {
        /// A message to record with the new version.
        $(#[$more])*
        pub fn commit_message(mut self, message: impl Into<String>) -> Self {
            self.$($field).+ = Some(message.into());
            self
        }
    };
}

macro_rules! progress {
    ($(#[$more:meta])* $($field:ident).+) => {
        /// Calls `report` as the work goes on, from any thread.
        $(#[$more])*
        pub fn progress(mut self, report: impl Fn($crate::Progress) + Send + Sync + 'static) -> Self {
            self.$($field).+ = $crate::progress::Reporter::new(report);
            self
        }
    };
}

macro_rules! spilling {
    ($($field:ident).+) => {
        /// The memory that all of the work shares, above which it spills. The default is 512 MiB.
        pub fn memory_bytes(mut self, bytes: usize) -> Self {
            self.$($field).+.memory_bytes = bytes;
            self
        }

        /// Where it spills to. The default is the system's temporary folder.
        pub fn spill_folder(mut self, folder: impl Into<std::path::PathBuf>) -> Self {
            self.$($field).+.spill_folder = folder.into();
            self
        }
    };
}

macro_rules! retrying {
    ($($field:ident).+) => {
        /// Starts again at most this often after a conflict. By default it gives up only after both
        /// 20 tries and 30 seconds.
        pub fn conflict_retries(mut self, retries: u32) -> Self {
            self.$($field).+ = self.$($field).+.but_at_most(retries);
            self
        }

        /// Starts again only until this much time has passed, however few the tries.
        pub fn retry_timeout(mut self, timeout: std::time::Duration) -> Self {
            self.$($field).+.timeout = timeout;
            self
        }
    };
}

pub(crate) use {commit_message, progress, retrying, spilling};
