// The lists that narrow the view to a host, container, process, thread or CPU.
'use strict';

/** @param {Address} address */
function listenToNarrowing(address) {
  /** @type {(id: string, changes: (value: string) => Partial<View>) => void} */
  const onChoice = (id, changes) =>
    byId(id).addEventListener('change', () => address.change(changes(selectById(id).value)));
  onChoice('host', (host) => ({ host }));
  onChoice('container', (container) => ({ container }));
  onChoice('cpu', (cpu) => ({ cpu }));
  onChoice('tid', (tid) => ({ tid }));
  // Summaries know names and no ids, so this list has both.
  onChoice('process', (value) => ({
    comm: value.startsWith('name ') ? value.slice('name '.length) : '',
    pid: value.startsWith('pid ') ? value.slice('pid '.length) : '',
    tid: '',
  }));
}

/** @type {(view: View, choices: Choices | undefined) => void} */
function drawNarrowing(view, choices) {
  /** @type {Choices} */
  const none = { hosts: [], containers: [], names: [], threads: [], cpus: [] };
  const { hosts, containers, names, threads, cpus } = choices ?? none;
  /** @type {Map<number, string>} */
  const processes = new Map();
  for (const [pid, tid, name] of threads) {
    if (pid >= 0 && (pid === tid || !processes.has(pid))) processes.set(pid, name);
  }
  const ownThreads = threads.filter(([pid, , name]) => (view.pid ? `${pid}` === view.pid : !view.comm || name === view.comm));

  /** @type {(id: string, all: string, options: string[][], chosen: string) => void} */
  const list = (id, all, options, chosen) => {
    offer(selectById(id), [['', all], ...new Map(options.map(([value, label]) => [value, label]))], chosen);
    selectById(id).disabled = options.length === 0 && !chosen;
  };
  list('host', 'All hosts', hosts.map(([name]) => [name, name]), view.host);
  byId('host').hidden = hosts.length === 0 && !view.host;
  list('container', 'All containers', containers.map(([name]) => [name, name]), view.container);
  list(
    'process',
    'All processes',
    [
      ...names.map(([name]) => [`name ${name}`, `Named ${name}`]),
      ...[...processes].map(([pid, name]) => [`pid ${pid}`, `${pid} ${name}`]),
    ],
    view.pid ? `pid ${view.pid}` : view.comm && `name ${view.comm}`,
  );
  list('tid', 'All threads', ownThreads.map(([, tid, name]) => [`${tid}`, `${tid} ${name}`]), view.tid);
  const numbers = cpus.map(([cpu]) => cpu).sort((one, other) => one - other);
  list('cpu', 'All CPUs', numbers.map((cpu) => [`${cpu}`, `CPU ${cpu}`]), view.cpu);
}
