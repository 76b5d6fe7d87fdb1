export interface Edge {
  from: number;
  to: number;
  label: string;
}

/** A directed graph whose vertices are consecutive integers. No method recurses, because paths are as long as a history. */
export class DirectedGraph {
  private readonly edgesByVertex: Edge[][] = [];

  addVertex(): number {
    return this.edgesByVertex.push([]) - 1;
  }

  addEdge(from: number, to: number, label: string): void {
    this.edgesByVertex[from]!.push({ from, to, label });
  }

  /** Returns the edges of a cycle in order, or undefined if the graph is acyclic. */
  findCycle(): Edge[] | undefined {
    const vertex = this.findVertexOnCycle();
    return vertex === undefined ? undefined : this.findShortestCycle(vertex);
  }

  /** A depth-first search, until an edge leads to a vertex on the current path. */
  private findVertexOnCycle(): number | undefined {
    const { edgesByVertex } = this;
    const isOnPath = new Uint8Array(edgesByVertex.length);
    const nextEdgeIndexes = new Uint32Array(edgesByVertex.length);
    for (const root of edgesByVertex.keys()) {
      for (const path = [root]; path.length > 0;) {
        const vertex = path.at(-1)!;
        const edge = edgesByVertex[vertex]![nextEdgeIndexes[vertex]!++];
        isOnPath[vertex] = edge ? 1 : 0;
        if (!edge) path.pop();
        else if (isOnPath[edge.to]) return edge.to;
        else path.push(edge.to);
      }
    }
    return undefined;
  }

  /** A breadth-first search from `start`, which must be on a cycle. */
  private findShortestCycle(start: number): Edge[] {
    const incomingEdges = new Map<number, Edge>();
    const queue = [start];
    for (let index = 0; !incomingEdges.has(start); index++) {
      for (const edge of this.edgesByVertex[queue[index]!]!) {
        if (incomingEdges.has(edge.to)) continue;
        incomingEdges.set(edge.to, edge);
        queue.push(edge.to);
      }
    }
    const cycle = [incomingEdges.get(start)!];
    while (cycle.at(-1)!.from !== start) cycle.push(incomingEdges.get(cycle.at(-1)!.from)!);
    return cycle.reverse();
  }
}
