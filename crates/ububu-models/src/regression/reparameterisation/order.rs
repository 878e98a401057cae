//! The order in which the joint map eliminates the effects and coefficients.

use super::groups::Groups;

/// The *variables*, which are the parameters in the order of elimination. A group's run from its last effect to its
/// first, so that a faint term's map is the usual non-centred one. The coefficients come last.
pub(crate) struct Order {
    /// Each variable's parameter, and each parameter's variable.
    pub parameters: Vec<usize>,
    pub variables: Vec<Option<usize>>,
    /// For each term, the first variable of each group.
    pub firsts: Vec<Vec<usize>>,
    /// The number of effects.
    pub effects: usize,
}

/// The groups of all the terms, and which of them share a row.
pub(crate) struct Graph {
    nodes: Vec<Node>,
    /// Each node's neighbours, and itself.
    links: Vec<Vec<usize>>,
}

#[derive(Clone, Copy)]
struct Node {
    term: usize,
    group: usize,
}

impl Graph {
    pub fn new(terms: &[Groups]) -> Self {
        let (mut nodes, mut starts) = (Vec::new(), Vec::new());
        for (term, groups) in terms.iter().enumerate() {
            starts.push(nodes.len());
            nodes.extend((0..groups.count).map(|group| Node { term, group }));
        }
        let mut links = Vec::from_iter((0..nodes.len()).map(|node| vec![node]));
        for (a, b) in
            (0..terms.len()).flat_map(|a| (0..terms.len()).map(move |b| (a, b))).filter(|(a, b)| a != b)
        {
            for (&own, &other) in terms[a].codes.iter().zip(&terms[b].codes) {
                links[starts[a] + own as usize].push(starts[b] + other as usize);
            }
        }
        for links in &mut links {
            links.sort_unstable();
            links.dedup();
        }
        Self { nodes, links }
    }

    /// How many pairs of effects share a row.
    pub fn pairs(&self, terms: &[Groups]) -> usize {
        let size = |node: usize| terms[self.nodes[node].term].size();
        let own = |(node, links): (usize, &Vec<usize>)| {
            size(node) * links.iter().map(|&other| size(other)).sum::<usize>()
        };
        self.links.iter().enumerate().map(own).sum::<usize>() / 2
    }

    /// The order of approximate minimum degree, with so many `coefficients`, and enough of each variable's later
    /// neighbours for elimination to find the rest.
    pub fn sparse(&self, terms: &[Groups], coefficients: usize) -> (Order, Vec<Vec<u32>>) {
        let mut starts = vec![0];
        self.links.iter().for_each(|links| starts.push(starts[starts.len() - 1] + links.len()));
        let (sequence, ..) =
            amd::order(self.nodes.len(), &starts, &self.links.concat(), &amd::Control::default())
                .expect("the graph is square and sorted");
        let order = Order::new(terms, sequence.into_iter().map(|node| self.nodes[node]), coefficients);
        let variables =
            |Node { term, group }| order.firsts[term][group]..order.firsts[term][group] + terms[term].size();
        let mut pattern = vec![Vec::new(); order.parameters.len()];
        for (&node, links) in self.nodes.iter().zip(&self.links) {
            let first = variables(node).start;
            let linked = links.iter().flat_map(|&other| variables(self.nodes[other]));
            let rows = linked.chain(order.effects..order.parameters.len()).filter(|&row| row > first);
            pattern[first].extend(rows.map(|row| row as u32));
        }
        (order, pattern)
    }

    /// The same for some first `terms`, when everything is linked.
    pub fn dense(&self, terms: &[Groups], coefficients: usize) -> (Order, Vec<Vec<u32>>) {
        let nodes = self.nodes.iter().rev().copied().filter(|node| node.term < terms.len());
        let order = Order::new(terms, nodes, coefficients);
        let mut pattern = vec![Vec::new(); order.parameters.len()];
        pattern[0].extend(1..order.parameters.len() as u32);
        (order, pattern)
    }
}

impl Order {
    fn new(terms: &[Groups], nodes: impl Iterator<Item = Node>, coefficients: usize) -> Self {
        let (mut parameters, mut firsts) =
            (Vec::new(), Vec::from_iter(terms.iter().map(|term| vec![0; term.count])));
        for Node { term, group } in nodes {
            firsts[term][group] = parameters.len();
            let term = &terms[term];
            parameters.extend((0..term.size()).rev().map(|k| term.start + k * term.count + group));
        }
        let effects = parameters.len();
        parameters.extend((0..coefficients).rev());
        let mut variables = vec![None; terms[terms.len() - 1].effects().end];
        for (variable, &parameter) in parameters.iter().enumerate() {
            variables[parameter] = Some(variable);
        }
        Self { parameters, variables, firsts, effects }
    }
}
