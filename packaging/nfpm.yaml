# packaging/build sets the variables, and lays out dist/root.
name: tailrace
arch: ${ARCH}
version: ${VERSION}
section: database
maintainer: Tailrace <tailrace@localhost>
description: |-
  Keeps warehouses equal to operational databases
  Tailrace loads a database, then streams its inserts, updates, deletes and
  schema changes to other databases, Kafka or Parquet files.
umask: 0o022
contents:
  - {src: dist/root/bin/tailrace, dst: /usr/bin/tailrace}
  - {src: dist/root/lib/systemd/system/tailrace.service, dst: /usr/lib/systemd/system/tailrace.service}
  - {src: dist/root/share/doc/tailrace, dst: /usr/share/doc/tailrace, type: tree}
  - {src: dist/root/share/man/man1/*, dst: /usr/share/man/man1/}
  - {src: dist/root/share/bash-completion/completions/tailrace, dst: /usr/share/bash-completion/completions/tailrace}
  - {src: dist/root/share/fish/vendor_completions.d/tailrace.fish, dst: /usr/share/fish/vendor_completions.d/tailrace.fish}
  - {src: dist/root/share/zsh/site-functions/_tailrace, dst: /usr/share/zsh/vendor-completions/_tailrace, packager: deb}
  - {src: dist/root/share/zsh/site-functions/_tailrace, dst: /usr/share/zsh/site-functions/_tailrace, packager: rpm}
  - {dst: /etc/tailrace, type: dir}
  - {dst: /etc/tailrace/secrets, type: dir, file_info: {mode: 0o750, group: tailrace}}
  - {src: packaging/tailrace.yaml, dst: /etc/tailrace/tailrace.yaml, type: config|noreplace, file_info: {mode: 0o640, group: tailrace}}
scripts:
  preinstall: packaging/scripts/preinstall
  postinstall: packaging/scripts/postinstall
  preremove: packaging/scripts/preremove
  postremove: packaging/scripts/postremove
deb:
  predepends: [passwd]
overrides:
  deb:
    depends: ["${DEB_LIBC}", "${DEB_CXX}"]
  rpm:
    depends: [shadow-utils, "${RPM_LIBC}", "${RPM_CXX}"]
