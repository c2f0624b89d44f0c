"""Where NSD's files lie in its authors' tree. The first field is a subject's number."""

ADDRESS = "https://natural-scenes-dataset.s3.amazonaws.com"

DESIGN = "nsddata/experiments/nsd/nsd_expdesign.mat"
TABLE = "nsddata/experiments/nsd/nsd_stim_info_merged.csv"
STIMULI = "nsddata_stimuli/stimuli/nsd/nsd_stimuli.hdf5"
ROIS = "nsddata/ppdata/subj{:02d}/func1pt8mm/roi"
ROI = ROIS + "/{}.nii.gz"
LABELS = "nsddata/freesurfer/subj{:02d}/label/{}.mgz.ctab"
BEHAVIOUR = "nsddata/ppdata/subj{:02d}/behav/responses.tsv"
BETAS = "nsddata_betas/ppdata/subj{:02d}/func1pt8mm"
SESSION = "betas_session{:02d}.nii.gz"
VERSIONS = ("betas_fithrf_GLMdenoise_RR", "betas_fithrf", "betas_assumehrf")
"""The beta versions, in order of preference."""

COCO_ADDRESS = "http://images.cocodataset.org/annotations/annotations_trainval2017.zip"
"""The zip file with the labels of NSD's images."""
